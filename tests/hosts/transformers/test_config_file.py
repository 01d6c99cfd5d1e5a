"""`patch` warns where transformers runs another rotation than the model's file states."""

import json

import pytest
import transformers
from support import tiny_models as tiny

from ropecore import RopeWarning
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
    with pytest.warns(RopeWarning, match=r"states .*rope_theta 1000000,.*as .*rope_theta 10000,"):
        patch(model)
    patch(load(folder), {"rope_theta": 1e6})  # That mends it, so nothing is said.
    remedy = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0}
    mended = load(edit(folder, rope_scaling=None, rope_parameters=remedy))
    assert patch(mended).config.rope_parameters["rope_theta"] == 1e6


def test_a_file_in_the_hub_s_cache(folder, tmp_path_factory, monkeypatch):
    model, cache = load(edit(folder, rope_scaling=CARD)), tmp_path_factory.mktemp("hub")
    snapshot = cache / "models--owner--model" / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (folder / "config.json").rename(snapshot / "config.json")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    model.config.name_or_path, model.config._commit_hash = "owner/model", "a" * 40
    with pytest.warns(RopeWarning, match="transformers read it as"):
        patch(model)


def test_a_sound_file_a_deliberate_change_and_a_lost_file_are_silent(folder):
    patch(load(folder), {"rope_type": "yarn", "factor": 2.0})
    patch(load(folder, rope_parameters={"rope_type": "default", "rope_theta": 5.0}))
    model = load(folder)
    (folder / "config.json").write_text("{")
    patch(model)
