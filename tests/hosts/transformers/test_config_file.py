"""`patch` refuses a model where transformers runs another rotation than the model's file states."""

import json
import shutil

import pytest
import transformers
from support import tiny_models as tiny

from ropecore import ConfigError
from ropecore.integrations.transformers import patch

CARD = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
load = transformers.AutoModelForCausalLM.from_pretrained


@pytest.fixture
def folder(tmp_path):
    model = tiny.build("qwen2", rope_parameters={"rope_type": "default", "rope_theta": 1e6})
    model.save_pretrained(tmp_path)
    return tmp_path


def edit(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder


def test_a_model_card_s_block_that_loses_the_base(folder):
    model = load(edit(folder, rope_scaling=CARD))
    with pytest.raises(ConfigError, match=r"states .*rope_theta 1000000, as .*rope_theta 10000:"):
        patch(model)
    patch(load(folder), {"rope_theta": 1e6})  # That mends it, so it passes.
    remedy = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0}
    mended = load(edit(folder, rope_scaling=None, rope_parameters=remedy))
    assert patch(mended).config.rope_parameters["rope_theta"] == 1e6


@pytest.mark.parametrize("subfolder", ["", "a/b"])
def test_a_revision_in_the_hub_s_cache(subfolder, folder, tmp_path_factory, monkeypatch):
    cache, commit = tmp_path_factory.mktemp("hub"), "a" * 40
    snapshots = cache / "models--owner--model" / "snapshots"
    shutil.copytree(folder, snapshots / ("b" * 40))
    shutil.copytree(edit(folder, rope_scaling=CARD), snapshots / commit / subfolder)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    patch(load("owner/model", revision="b" * 40, local_files_only=True))
    model = load("owner/model", revision=commit, subfolder=subfolder, local_files_only=True)
    with pytest.raises(ConfigError, match="transformers misreads"):
        patch(model)


def test_a_subfolder(folder, tmp_path_factory):
    top = tmp_path_factory.mktemp("top")
    shutil.copytree(edit(folder, rope_scaling=CARD), top / "long")
    with pytest.raises(ConfigError, match="transformers misreads"):
        patch(load(top, subfolder="long"))


def test_a_cache_of_the_user_s_own(folder, tmp_path_factory, monkeypatch):
    """The file cannot be found there, but a base that is the class's own default gives it away."""
    cache, commit = tmp_path_factory.mktemp("own"), "a" * 40
    shutil.copytree(folder, snapshot := cache / "models--owner--model" / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    options = {"revision": commit, "cache_dir": cache, "local_files_only": True}
    edit(snapshot, rope_scaling=CARD)
    with pytest.raises(ConfigError, match="found no base"):
        patch(load("owner/model", **options))
    patch(load("owner/model", **options), {"rope_theta": 1e6})
    edit(snapshot, rope_scaling=CARD | {"rope_theta": 10000.0})
    patch(load("owner/model", **options))


def test_a_sound_file_a_deliberate_change_and_a_lost_file_pass(folder):
    patch(load(folder), {"rope_type": "yarn", "factor": 2.0})
    patch(load(folder, rope_parameters={"rope_type": "default", "rope_theta": 5.0}))
    model = load(folder)
    (folder / "config.json").write_text("{")
    patch(model)
