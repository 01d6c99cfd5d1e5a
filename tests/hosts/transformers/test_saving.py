"""The file that keeps what `patch` was given, and `restore`."""

import copy
import json
import shutil
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import transformers
from support import tiny_models as tiny

from ropecore import ConfigError
from ropecore.integrations.transformers import describe, patch, restore, unpatch

FILE = "ropecore_patch.json"
YARN = {"rope_type": "yarn", "factor": 4.0}
DYNAMIC = {"rope_type": "dynamic", "factor": 4.0}
load = transformers.AutoModelForCausalLM.from_pretrained


def lora(model, name="default"):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    return peft.get_peft_model(model, config, name)


def step(model):
    tokens = tiny.batch()["input_ids"]
    model(tokens, labels=tokens).loss.backward()


@pytest.fixture
def base(tmp_path_factory):
    tiny.build("qwen2").save_pretrained(folder := tmp_path_factory.mktemp("base"))
    return folder


@pytest.mark.parametrize(("name", "patch_first"), [("default", True), ("named", False)])
def test_restore_gives_an_adapter_its_scaling(name, patch_first, tmp_path):
    peft, model, inputs = pytest.importorskip("peft"), tiny.build("qwen2"), tiny.batch()
    model = lora(patch(model, YARN), name) if patch_first else patch(lora(model, name), YARN)
    model.save_pretrained(save_directory=tmp_path)
    folder = tmp_path if name == "default" else tmp_path / name
    loaded = peft.PeftModel.from_pretrained(tiny.build("qwen2"), folder)
    assert restore(loaded, folder) is loaded
    assert torch.equal(tiny.logits(loaded, inputs), tiny.logits(model, inputs))


def with_prompt(model):
    peft = pytest.importorskip("peft")
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    return peft.get_peft_model(model, config).train()


def unfrozen(base):
    """An adapter from the plain base, loaded for inference onto the scaled one."""
    lora(load(base)).save_pretrained(base / "adapter")
    patch(load(base), YARN).save_pretrained(base / "long")
    peft = pytest.importorskip("peft")
    model = peft.PeftModel.from_pretrained(patch(load(base / "long")), base / "adapter")
    model.set_adapter("default")
    return model.train()


def with_own_adapter(model):
    model.add_adapter(pytest.importorskip("peft").LoraConfig(target_modules=["lm_head"]))
    return model.train()


def with_part_patched(base):
    model = load(base)
    patch(model.model, YARN)
    return lora(model)


def with_a_subfolder(base):
    """PEFT keeps the base's name and not its subfolder."""
    patch(load(base), YARN).save_pretrained(base / "long")
    return lora(patch(load(base, subfolder="long")))


BLOCK = tiny.YARN | {"rope_theta": 1e4}
LOST = {
    "an adapter in eval mode": lambda base: lora(patch(load(base), YARN)).eval(),
    "a later patch": lambda base: patch(lora(load(base)), YARN).train(),
    "a copy": lambda base: copy.deepcopy(lora(patch(load(base), YARN))),
    "a base with no file": lambda base: lora(patch(tiny.build("qwen2"), YARN)),
    "a scaling from loading": lambda base: lora(patch(load(base, rope_parameters=BLOCK))),
    "a patched part": with_part_patched,
    "a scaled base in a subfolder": with_a_subfolder,
    "prompt tuning": lambda base: with_prompt(patch(load(base), YARN)),
    "an adapter on the head": lambda base: with_own_adapter(patch(load(base), YARN)),
    "the same in eval mode": lambda base: with_own_adapter(patch(load(base), YARN)).eval(),
    "an adapter that was unfrozen": unfrozen,
    "fixed_length": lambda base: patch(load(base), DYNAMIC, fixed_length=500),
}


@pytest.mark.parametrize("make", LOST.values(), ids=LOST)
def test_training_that_would_not_reload_is_refused_and_saving_is_not(make, base, tmp_path):
    model = make(base)
    with torch.no_grad():
        model(tiny.batch()["input_ids"])
    with pytest.raises(ConfigError, match="ropecore will not train"):
        step(model)
    model.save_pretrained(tmp_path)
    assert (tmp_path / FILE).exists()


def test_a_loss_on_an_inner_layer_is_refused_too(base):
    model = lora(patch(load(base), YARN)).train()
    hidden = model(tiny.batch()["input_ids"], output_hidden_states=True).hidden_states[1]
    with pytest.raises(ConfigError, match="ropecore will not train"):
        hidden.square().mean().backward()


def test_training_that_reloads_passes(base, tmp_path):
    patch(load(base), YARN).save_pretrained(tmp_path)
    for model in (lora(patch(load(base))), lora(restore(load(tmp_path), tmp_path))):
        step(model)
    step(patch(load(base), YARN, fixed_length=500))  # YaRN does not follow the length.
    patch(load(base), YARN).requires_grad_(False).train()(tiny.batch()["input_ids"])
    adapter = lora(patch(load(tmp_path)))
    adapter.peft_config["default"].base_model_name_or_path = str(base)
    with pytest.raises(ConfigError, match="base_model_name_or_path"):
        step(adapter)


def test_an_adapter_has_to_name_the_revision_of_its_base(base, tmp_path, monkeypatch):
    repo = tmp_path / "models--owner--model"
    shutil.copytree(base, repo / "snapshots" / ("a" * 40))
    patch(load(base), YARN).save_pretrained(repo / "snapshots" / ("b" * 40))
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model = lora(patch(load("owner/model", revision="b" * 40, local_files_only=True)))
    with pytest.raises(ConfigError, match="ropecore will not train"):
        step(model)
    model.peft_config["default"].revision = "b" * 40
    step(model)


@pytest.mark.slow
@pytest.mark.parametrize("training", [True, False])
def test_compiled_training_is_refused_too(training, base, fresh_compiler):
    step(torch.compile(lora(patch(load(base))).train(), backend="eager", fullgraph=True))
    model = lora(patch(load(base), YARN)).train(training)
    model.compile(backend="eager")
    with pytest.raises(ConfigError, match="ropecore will not train"):
        step(model)


@pytest.mark.parametrize(("scaling", "length"), [(YARN, None), (DYNAMIC, 500), (None, None)])
def test_a_whole_model_is_not_scaled_twice(scaling, length, tmp_path):
    model = patch(tiny.build("qwen3"), scaling, fixed_length=length, fuse_norms=False)
    model.save_pretrained(tmp_path)
    settings = {"rope_scaling": scaling, "fixed_length": length, "fuse_norms": False}
    assert json.loads((tmp_path / FILE).read_text()).items() >= {"format": 2, **settings}.items()
    loaded = restore(load(tmp_path), tmp_path)
    restore(loaded, tmp_path)  # It is patched so already.
    assert torch.equal(tiny.logits(loaded, tiny.batch()), tiny.logits(model, tiny.batch()))
    assert loaded.config.max_position_embeddings == model.config.max_position_embeddings
    assert describe(loaded) == describe(model)


@pytest.mark.parametrize("name", ["qwen2", "qwen2_vl"])
def test_a_model_of_which_a_part_was_patched(name, tmp_path):
    model, inputs = tiny.build(name), tiny.batch(name)
    patch(model.get_decoder(), YARN)
    model.save_pretrained(tmp_path)
    loaded = tiny.auto_class(name).from_pretrained(tmp_path)
    tiny.assert_close(tiny.logits(loaded, inputs), tiny.logits(model, inputs))


@pytest.mark.parametrize("kind", ["whole", "fixed_length", "adapter"])
def test_a_file_that_a_later_save_left_behind_is_refused(kind, tmp_path, no_other_patches):
    changes = {"rope_parameters": DYNAMIC | {"rope_theta": 1e4}} if kind == "fixed_length" else {}
    model = patch(tiny.build("qwen2", **changes), None if changes else YARN, fixed_length=500)
    model = lora(model) if kind == "adapter" else model
    model.save_pretrained(tmp_path)
    unpatch(model).save_pretrained(tmp_path)
    with pytest.raises(ConfigError, match="is stale"):
        restore(tiny.build("qwen2", **changes), tmp_path)


def test_a_base_that_was_loaded_otherwise_is_refused(base, tmp_path):
    lora(patch(load(base, rope_parameters=BLOCK))).save_pretrained(tmp_path)
    with pytest.raises(ConfigError, match=r"rotated differently.*'yarn'"):
        restore(load(base), tmp_path)
    restore(load(base, rope_parameters=BLOCK), tmp_path)


def test_a_push_and_a_hub_id(tmp_path, monkeypatch):
    """The upload lands in a folder that is laid out as the Hub's cache."""
    commit = "a" * 40
    snapshot = tmp_path / "models--owner--model" / "snapshots" / commit
    snapshot.mkdir(parents=True)

    def create_commit(self, *, operations, **options):
        for each in operations:
            shutil.copy(each.path_or_fileobj, snapshot / each.path_in_repo)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.HfApi.create_commit", create_commit)
    repo, hub = SimpleNamespace(repo_id="owner/model"), transformers.modeling_utils
    monkeypatch.setattr("huggingface_hub.HfApi.create_repo", lambda *args, **kwargs: repo)
    monkeypatch.setattr(hub, "create_and_tag_model_card", lambda *args, **kwargs: mock.Mock())
    patch(tiny.build("qwen2"), YARN).save_pretrained(tmp_path / "local", push_to_hub=True)
    options = {"revision": commit, "cache_dir": tmp_path, "local_files_only": True}
    model = restore(tiny.build("qwen2"), "owner/model", **options)
    assert model.config.max_position_embeddings == 256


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
    tiny.config("qwen2").save_pretrained(tmp_path)
    with pytest.raises(ConfigError, match="is stale"):
        restore(tiny.build("qwen2"), tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, f"no {FILE}"),
        ("{", FILE),
        ('{"format": 3}', "Upgrade ropecore"),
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
