"""The real Trainer, with and without PEFT."""

import concurrent.futures
import copy

import huggingface_hub
import peft
import pytest
import tokenizers
import torch
import transformers
from support import tiny_models as tiny

from ropecore import ConfigError, PromptError
from ropecore.integrations.transformers import PackingCollator, patch, restore, unpatch

FILE = "ropecore_patch.json"
YARN = {"rope_type": "yarn", "factor": 4.0}
load = transformers.AutoModelForCausalLM.from_pretrained


@pytest.mark.parametrize("checkpointing", [False, True])
def test_training_gives_the_stock_weights(checkpointing, train, examples, rotations):
    stock, model = (tiny.with_trained_norms(tiny.build("qwen3")) for _ in range(2))
    options = {"gradient_checkpointing": checkpointing}
    patch(model)
    rotations.clear()
    tiny.assert_close(train(model, examples, **options)[1], train(stock, examples, **options)[1])
    assert set(rotations) == {(4, True)}


def with_lora(model):
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM")
    return peft.get_peft_model(model, config)


@pytest.fixture
def base(tmp_path_factory):
    patch(tiny.build("qwen3"), YARN).save_pretrained(folder := tmp_path_factory.mktemp("base"))
    return str(folder)


def test_an_adapter_that_would_lose_its_scaling_takes_no_step(train, examples):
    model = with_lora(patch(tiny.build("qwen3"), YARN))
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ConfigError, match="Save the scaled base model first"):
        train(model, examples)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_every_way_to_reload_an_adapter_of_a_scaled_base(base, train, examples, tmp_path):
    model, inputs = with_lora(patch(load(base))), tiny.batch()
    trainer, weights = train(model, examples, save_strategy="steps", save_steps=1)
    trainer.save_model()
    expected, folder = tiny.logits(model.eval(), inputs), str(tmp_path)
    tiny.assert_differ(tiny.logits(load(base), inputs), expected)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    for loaded in (
        peft.AutoPeftModelForCausalLM.from_pretrained(folder),
        peft.AutoPeftModelForCausalLM.from_pretrained(folder).merge_and_unload(),
        restore(peft.AutoPeftModelForCausalLM.from_pretrained(folder), folder),
        transformers.pipeline("text-generation", folder, tokenizer=tokenizer, device="cpu").model,
        load(folder),
    ):
        tiny.assert_close(tiny.logits(loaded, inputs), expected)
    first = str(tmp_path / "checkpoint-1")
    with pytest.raises(ConfigError, match="rotated differently"):
        train(with_lora(patch(tiny.build("qwen3"))), examples, resume=first)
    tiny.assert_close(train(with_lora(load(base)), examples, resume=first)[1], weights)


def test_a_scaled_run_resumes_only_with_its_scaling(train, examples, tmp_path, no_other_patches):
    model, first = patch(tiny.build("qwen3"), YARN), str(tmp_path / "checkpoint-1")
    weights = train(model, examples, save_strategy="steps", save_steps=1)[1]
    with pytest.raises(ConfigError, match=r"ropecore saved .*rotated differently"):
        train(tiny.build("qwen3"), examples, resume=first)
    unpatch(model)  # The process is now as if it had never seen a patch.
    with pytest.raises(TypeError, match="ropecore scaled this run"):
        train(tiny.build("qwen3"), examples, resume=first)
    for resumed in (restore(tiny.build("qwen3"), first), restore(load(first), first)):
        tiny.assert_close(train(resumed, examples, resume=first)[1], weights)


def test_pushes_during_a_run_carry_the_file(train, examples, tmp_path, monkeypatch):
    pushed = []

    def upload_folder(self, *, folder_path, **options):
        pushed.append(restore(tiny.build("qwen3"), folder_path).config.max_position_embeddings)
        future = concurrent.futures.Future()
        future.set_result(None)
        return future

    monkeypatch.setattr(huggingface_hub.HfApi, "upload_folder", upload_folder)
    monkeypatch.setattr(transformers.Trainer, "hub_model_id", "owner/model", raising=False)
    monkeypatch.setattr(transformers.Trainer, "push_in_progress", None, raising=False)
    monkeypatch.setattr(transformers.Trainer, "init_hf_repo", lambda *args, **kwargs: None)
    options = {"save_strategy": "steps", "save_steps": 1, "push_to_hub": True}
    train(patch(tiny.build("qwen3"), YARN), examples, **options)
    assert pushed == [256, 256]


def test_an_adapter_that_transformers_holds_itself(tmp_path):
    model = patch(tiny.build("qwen3"), YARN)
    model.add_adapter(peft.LoraConfig(target_modules=["q_proj"]))
    model.save_pretrained(tmp_path)
    assert {FILE, "adapter_config.json"} <= {path.name for path in tmp_path.iterdir()}


def test_a_checkpoint_that_is_no_pretrained_model(train, examples, tmp_path):
    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = patch(tiny.build("qwen3"), YARN)

        def forward(self, input_ids, labels):
            return self.inner(input_ids, labels=labels)

    train(Wrapper(), examples, save_strategy="steps", save_steps=2)
    assert (tmp_path / "checkpoint-2" / FILE).exists()


def padded(examples):
    """Separate rows, in which each document's first token is no label, as in a packed one."""

    def rows(name, pad=0):
        listed = [each[name][0] for each in examples]
        return torch.nn.utils.rnn.pad_sequence(listed, batch_first=True, padding_value=pad)

    batch = {name: rows(name) for name in ("input_ids", "attention_mask", "mm_token_type_ids")}
    batch["labels"] = rows("input_ids", -100).masked_fill(batch["mm_token_type_ids"] > 0, -100)
    media = ("pixel_values", "image_grid_thw")
    return batch | {name: torch.cat([e[name] for e in examples if name in e]) for name in media}


@pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen3_vl"])
def test_packed_rows_train_as_separate_ones_do(name, train):
    grids = ([(1, 4, 6)], [(1, 6, 2), (1, 2, 4)], [], [(1, 2, 8)])
    examples = [tiny.document(*each, seed=seed) for seed, each in enumerate(grids)]
    model = patch(tiny.build(name))
    packed = train(model, examples, PackingCollator(model.config))[1]
    tiny.assert_close(packed, train(tiny.build(name), examples, padded)[1])


def test_the_stock_collator_is_refused(train):
    examples = [{"input_ids": tiny.document((1, 4, 6))["input_ids"][0]}] * 4
    with pytest.raises(PromptError, match="PackingCollator"):
        train(patch(tiny.build("qwen2_vl")), examples, transformers.DataCollatorWithFlattening())
