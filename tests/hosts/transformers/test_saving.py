"""The file that keeps what `patch` was given, and `restore`."""

import json

import pytest
import torch
import transformers
from support import tiny_models as tiny

from ropecore import ConfigError
from ropecore.integrations.transformers import describe, patch, restore, unpatch

FILE = "ropecore_patch.json"
YARN = {"rope_type": "yarn", "factor": 4.0}
DYNAMIC = {"rope_type": "dynamic", "factor": 4.0}


def told(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "ropecore"]


@pytest.mark.parametrize("name", ["default", "named"])
@pytest.mark.parametrize("patch_first", [True, False])
def test_an_adapter_keeps_its_scaling(name, patch_first, tmp_path, caplog):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    model, inputs = tiny.build("qwen2"), tiny.batch()
    model = peft.get_peft_model(patch(model, YARN) if patch_first else model, config, name)
    model = model if patch_first else patch(model, YARN)
    model.save_pretrained(tmp_path / "first")
    model.save_pretrained(save_directory=tmp_path)
    assert len(told(caplog)) == 1 and "restore(" in told(caplog)[0]

    folder = tmp_path if name == "default" else tmp_path / name
    loaded = peft.PeftModel.from_pretrained(tiny.build("qwen2"), folder)
    tiny.assert_differ(tiny.logits(loaded, inputs), tiny.logits(model, inputs))
    assert restore(loaded, folder) is loaded
    assert torch.equal(tiny.logits(loaded, inputs), tiny.logits(model, inputs))


@pytest.mark.parametrize(("scaling", "length"), [(YARN, None), (DYNAMIC, 500), (None, None)])
def test_a_whole_model_is_not_scaled_twice(scaling, length, tmp_path, caplog):
    model = patch(tiny.build("qwen3"), scaling, fixed_length=length, fuse_norms=False)
    model.save_pretrained(tmp_path)
    assert len(told(caplog)) == bool(scaling)
    settings = {"rope_scaling": scaling, "fixed_length": length, "fuse_norms": False}
    assert json.loads((tmp_path / FILE).read_text()) == {"format": 1, **settings}
    loaded = restore(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), tmp_path)
    restore(loaded, tmp_path)  # It is patched so already.
    assert torch.equal(tiny.logits(loaded, tiny.batch()), tiny.logits(model, tiny.batch()))
    assert loaded.config.max_position_embeddings == model.config.max_position_embeddings
    assert describe(loaded) == describe(model)


def test_other_models_and_other_ranks_write_nothing(tmp_path, no_other_patches):
    stock = transformers.PreTrainedModel.save_pretrained
    model = patch(tiny.build("qwen2"), YARN)
    tiny.build("qwen2").save_pretrained(tmp_path)
    model.save_pretrained(tmp_path, False)
    unpatch(model).save_pretrained(tmp_path)
    assert not (tmp_path / FILE).exists()
    assert transformers.PreTrainedModel.save_pretrained is stock


def test_a_file_of_format_1_opens(tmp_path):
    (tmp_path / FILE).write_text(
        '{"format": 1, "rope_scaling": {"rope_type": "yarn", "factor": 4.0}, '
        '"fixed_length": null, "fuse_norms": true}'
    )
    assert restore(tiny.build("qwen2"), tmp_path).config.max_position_embeddings == 256


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, f"no {FILE}"),
        ("{", FILE),
        ('{"format": 2}', "Upgrade ropecore"),
        ('{"format": 1, "scaling": {}}', "has the keys"),
        ('{"format": 1, "rope_scaling": 3, "fixed_length": 1, "fuse_norms": true}', "mapping"),
        ('{"format": 1, "rope_scaling": null, "fixed_length": 1, "fuse_norms": "no"}', "True or"),
    ],
)
def test_a_missing_or_bad_file_is_refused(text, message, tmp_path):
    if text:
        (tmp_path / FILE).write_text(text)
    model = tiny.build("qwen2")
    with pytest.raises(ConfigError, match=message):
        restore(model, tmp_path)
    assert not describe(model)
