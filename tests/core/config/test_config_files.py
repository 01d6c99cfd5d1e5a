"""Configs as people save and type them."""

import ast
import json
import os
import re

import pytest
from support.small_configs import TEXT, VISION, YARN, without

import ropecore
from ropecore import ConfigError, UnknownArchitectureError

CLEAN = TEXT | {"rope_scaling": YARN}
WRITTEN = json.dumps(CLEAN, indent=2)


def meaning(source, **options):
    model = ropecore.load(source, **options)
    return dict(model.specs), model.layers, model.context_length


def yarn(**changes):
    return TEXT | {"rope_scaling": YARN | changes}


@pytest.fixture
def save(tmp_path):
    def write(content):
        if isinstance(content, dict):
            content = json.dumps(content)
        path = tmp_path / "config.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


HARMLESS = {
    **{e: WRITTEN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "crlf": WRITTEN.replace("\n", "\r\n"),
    "sorted keys": json.dumps(CLEAN, sort_keys=True),
    "integer": yarn(factor=4),
    "quoted number": yarn(factor="4.0", original_max_position_embeddings="32768"),
    "float for an integer": CLEAN | {"hidden_size": 512.0},
    "capitals": yarn(type="YaRN"),
    "both spellings": yarn(rope_type="yarn"),
    "null block": CLEAN | {"rope_parameters": None},
    "null key": yarn(attention_factor=None),
    "non-finite elsewhere": CLEAN | {"limit": [float("inf"), float("nan")]},
    "a key repeated alike": WRITTEN.replace('"factor": 4.0', '"factor": 4.0, "factor": 4'),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_the_same_result_as_the_clean_file(name, save):
    assert meaning(save(HARMLESS[name])) == meaning(CLEAN)


def test_a_null_scaling_is_no_scaling(save):
    assert meaning(save(TEXT | {"rope_scaling": None})) == meaning(TEXT) != meaning(CLEAN)


def test_folders_and_paths_with_a_tilde_or_spaces(tmp_path, monkeypatch):
    (folder := tmp_path / "my models").mkdir()
    (folder / "config.json").write_text(WRITTEN)
    monkeypatch.setenv("HOME", str(tmp_path))
    for source in (folder, f"{folder}/", "~/my models", "~/my models/config.json"):
        assert meaning(source) == meaning(CLEAN)


def test_a_transformers_config_object():
    from transformers import Qwen2Config

    assert meaning(Qwen2Config(**json.loads(WRITTEN))) == meaning(CLEAN)


REFUSED = {
    "line 14: a trailing comma": WRITTEN.replace("32768\n", "32768,\n"),
    "line 2: a comment": WRITTEN.replace("{\n", "{\n// long context\n", 1),
    "line 1: a Markdown fence": f"```json\n{WRITTEN}\n```",
    "line 12: the wrong kind of quote": WRITTEN.replace('"yarn"', "\u201cyarn\u201d"),
    "a Python constant": WRITTEN.replace("4.0", "None"),
    "ends early": WRITTEN[:-1],
    "is empty": " \n",
    "Git LFS pointer": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "is binary": b"\x88\0\0\0\0\0\0\0" + b'{"weight": {}}\xff\xfe',
    "must hold an object": "[]",
    "adapter.*'acme/base'": {"peft_type": "LORA", "base_model_name_or_path": "acme/base"},
    "'factor' is given twice, as 4.0 and as 8": WRITTEN.replace("4.0", '4.0, "factor": 8'),
    "rope_scaling.type is 'yarm'.*Did you mean 'yarn'": yarn(type="yarm"),
    "rope_scaling.factor is missing": yarn(factor=None),
    "rope_scaling.factor is -4": yarn(factor=-4),
    "rope_scaling.factor is inf": yarn(factor=float("inf")),
    "rope_scaling.factor is nan": yarn(factor=float("nan")),
    "rope_scaling.factor is True": yarn(factor=True),
    "rope_scaling.factor is '4x'": yarn(factor="4x"),
    "factor is given, but no rope_type": yarn(type=None),
    "two spellings of one key": yarn(rope_type="linear"),
    "rope_scaling is 'yarn'": TEXT | {"rope_scaling": "yarn"},
    "sums to 63; it must sum to 64": VISION | {"rope_scaling": {"mrope_section": [16, 24, 23]}},
    "2 entries, but this model has 3 axes": VISION | {"rope_scaling": {"mrope_section": [32, 32]}},
    "head_dim gives 127 rotated channels": TEXT | {"head_dim": 127},
    "gives 25 rotated channels": {"model_type": "glm", "partial_rotary_factor": 0.2},
    "partial_rotary_factor is 1.5": {"model_type": "glm", "partial_rotary_factor": 1.5},
    "head_dim is 1000000000": TEXT | {"head_dim": 10**9},
    "num_hidden_layers is 1000000000": TEXT | {"num_hidden_layers": 10**9},
    "nested deeper than the limit": '{"a":' * 40 + "1" + "}" * 40,
    "limit of 32 levels": '{"a":' + "[" * 10**6,
    "thousands of digits": '{"a": ' + "9" * 10**5 + "}",
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_error_names_the_file_and_the_cause(message, save):
    path = save(REFUSED[message])
    with pytest.raises(ConfigError, match=message) as caught:
        ropecore.load(path)
    assert str(caught.value).startswith(str(path))


def test_a_weights_file_is_refused_unread(save):
    os.truncate(path := save(b""), 2**40)  # Sparse, and far more than memory could hold.
    with pytest.raises(ConfigError, match="not the weights"):
        ropecore.load(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gone/config.json", "no such file"),
        ("", "is empty"),
        (".", "no config.json"),
        (7, "from 7"),
    ],
)
def test_a_source_that_holds_no_config(source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=message):
        ropecore.load(source)


WAIVABLE = {
    "beta_fst would be ignored.*Did you mean 'beta_fast'": (yarn(beta_fst=8), CLEAN),
    "low_freq_factor would be ignored: 'yarn' scaling would be used": (
        yarn(low_freq_factor=1),
        CLEAN,
    ),
    "rope_parameters.rope_theta is 500.0. Make them agree": (
        TEXT | {"rope_parameters": {"rope_theta": 500.0}},
        TEXT | {"rope_theta": 500},
    ),
    "mrope_section would be ignored.*one position axis": (yarn(mrope_section=[16, 24, 24]), CLEAN),
    "reads its rope keys from text_config": (
        {"model_type": "qwen2_5_vl", "text_config": VISION, "rope_scaling": YARN},
        VISION,
    ),
    "mrope_interleaved is true, and would be ignored": (
        VISION | {"rope_scaling": VISION["rope_scaling"] | {"mrope_interleaved": True}},
        VISION,
    ),
    "rope_scalling would be ignored.*Did you mean 'rope_scaling'": (
        TEXT | {"rope_scalling": YARN},
        TEXT,
    ),
    "thinker_config.text_config.rope_scalling would be ignored": (
        {"model_type": "qwen2_5_omni", "thinker_config": {"text_config": {"rope_scalling": YARN}}},
        {"model_type": "qwen2_5_omni"},
    ),
    "thinker_config.rope_tehta would be ignored": (
        {"model_type": "qwen2_5_omni", "thinker_config": {"rope_tehta": 5, "text_config": {}}},
        {"model_type": "qwen2_5_omni"},
    ),
    "original_max_position_embedding would be ignored": (
        TEXT | {"original_max_position_embedding": 64},
        TEXT,
    ),
    "yarn would be ignored.*Did you mean 'rope_scaling'": (TEXT | {"yarn": YARN}, TEXT),
    "factor would be ignored: it is read only inside rope_scaling": (TEXT | YARN, TEXT),
    "mrope_section would be ignored: it is read only": (
        VISION | {"mrope_section": [32, 16, 16]},
        VISION,
    ),
}


@pytest.mark.parametrize("message", WAIVABLE)
def test_what_has_no_effect_is_refused_until_it_is_waived(message):
    config, used = WAIVABLE[message]
    with pytest.raises(ConfigError, match=message) as caught:
        ropecore.load(config)
    waived = ast.literal_eval(re.search(r"ignore=(.*)\.$", str(caught.value))[1])
    assert meaning(config, ignore=waived) == meaning(used)


def test_an_outer_key_that_only_repeats_the_block_is_harmless():
    assert meaning(CLEAN | {"factor": YARN["factor"], "rope_type": "default"}) == meaning(CLEAN)


def test_a_factor_below_one_is_followed():
    assert ropecore.load(yarn(factor=0.25)).context_length == 8192


def test_an_unknown_model_error_says_what_to_try():
    config = {"model_type": "qwen22", "llm_config": without(TEXT, "architectures")}
    with pytest.raises(UnknownArchitectureError) as caught:
        ropecore.load(config)
    for part in ("Did you mean 'qwen2'", "'llm_config' is a 'qwen2'", "architecture=", "plugin"):
        assert part in str(caught.value)


def test_messages_hold_no_terminal_escapes():
    with pytest.raises(ConfigError) as caught:
        ropecore.load(yarn(**{"\x1b[2J": 1}))
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "deepseek_v3", "qk_rope_head_dim": 10**6},
        TEXT | {"rope_scaling": {"rope_type": "linear", "factor": 1e-320}},
    ],
)
def test_a_value_that_only_the_spec_refuses_names_the_file(save, config):
    path = save(config)
    with pytest.raises(ConfigError, match=f"^{re.escape(str(path))}: "):
        ropecore.load(path)
