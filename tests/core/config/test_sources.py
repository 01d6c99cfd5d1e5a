"""Which file a folder stands for."""

import json

import numpy as np
import pytest
from support.small_configs import PARAMS, TEXT

import ropecore

OTHER = TEXT | {"architectures": None, "model_type": "cohere"}


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            raw = content if isinstance(content, bytes) else json.dumps(content).encode()
            (tmp_path / name).write_bytes(raw)
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("files", "architecture"),
    [
        ({"params.json": PARAMS}, "llama_params"),
        ({"params.json": PARAMS, "config.json": OTHER}, "cohere"),
        ({"model_index.json": {}, "transformer/config.json": OTHER}, "cohere"),
        ({"config.json": {"name": "for counting"}, "transformer/config.json": OTHER}, "cohere"),
        ({"config.json": PARAMS}, "llama_params"),
    ],
)
def test_the_file_that_is_chosen(folder, files, architecture):
    assert ropecore.load(folder(files)).architecture == architecture


def test_a_subfolder_and_a_pipelines_index(folder):
    path = folder({"model_index.json": {}, "transformer/config.json": OTHER, "a/config.json": TEXT})
    assert ropecore.load(path / "model_index.json").architecture == "cohere"
    assert ropecore.load(path, subfolder="a").architecture == "Qwen2ForCausalLM"


@pytest.mark.parametrize(("file", "named"), [("q4.gguf", "q4.gguf"), ("q4.gguf", ""), ("x", "x")])
def test_gguf_is_refused_as_what_it_is(folder, file, named):
    path = folder({file: b"GGUF\x03\0\0\0" + bytes(64)})
    with pytest.raises(ropecore.ConfigError, match=f"{file}: is in GGUF format"):
        ropecore.load(path / named)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b'{\n"name": "caf\xe9"}', "line 2: is not UTF-8 text"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "is binary, not JSON text"),
        (b'PK\x03\x04\0\0\0\0{"a": 1}', "is binary, not JSON text"),
    ],
)
def test_a_file_that_is_not_text_says_so(folder, raw, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.load(folder({"config.json": raw}))


def test_a_mistyped_local_path_is_not_taken_for_a_hub_subfolder(folder, monkeypatch):
    monkeypatch.chdir(folder({"runs/config.json": TEXT}))
    with pytest.raises(ropecore.ConfigError, match="no such file or folder"):
        ropecore.load("runs/first/config.json")


def test_a_list_of_another_length_names_its_key():
    config = {"_class_name": "LongCatImageTransformer2DModel", "axes_dims_rope": [64, 64]}
    with pytest.raises(ropecore.ConfigError, match=r"axes_dims_rope has 2 entries; it needs 3\."):
        ropecore.load(config)


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"k" * 600: {"a": 1}},
        lambda: {f"s{i}": {} for i in range(2**17 + 1)},
        lambda: {"foo": np.broadcast_to(0, 2**31)},
    ],
)
def test_a_config_of_absurd_sections_or_arrays_is_refused(make):
    with pytest.raises(ropecore.ConfigError, match="the limit of"):
        ropecore.load({"model_type": "llama", **make()})
