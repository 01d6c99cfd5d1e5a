"""The real Trainer, with and without PEFT."""

import peft
import pytest
import torch
import transformers
from support import tiny_models as tiny

from ropecore import RopeWarning
from ropecore.integrations.transformers import PackingCollator, patch, restore

FILE = "ropecore_patch.json"
YARN = {"rope_type": "yarn", "factor": 4.0}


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
    return peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))


def test_every_lora_checkpoint_keeps_the_scaling(train, examples, tmp_path, caplog):
    model, inputs = with_lora(patch(tiny.build("qwen3"), YARN)), tiny.batch()
    trainer, weights = train(model, examples, save_strategy="steps", save_steps=1)
    trainer.save_model()
    folders = {path.parent.name for path in tmp_path.rglob(FILE)}
    assert folders == {"checkpoint-1", "checkpoint-2", tmp_path.name}
    assert [record.name for record in caplog.records].count("ropecore") == 1

    expected = tiny.logits(model.eval(), inputs)
    loaded = peft.PeftModel.from_pretrained(tiny.build("qwen3"), tmp_path / "checkpoint-2")
    tiny.assert_differ(tiny.logits(loaded, inputs), expected)
    tiny.assert_close(tiny.logits(restore(loaded, tmp_path / "checkpoint-2"), inputs), expected)

    first = str(tmp_path / "checkpoint-1")
    resumed = with_lora(restore(tiny.build("qwen3"), first))
    tiny.assert_close(train(resumed, examples, resume=first)[1], weights)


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


def test_the_stock_collator_warns(train):
    examples = [{"input_ids": tiny.document((1, 4, 6))["input_ids"][0]}] * 4
    with pytest.warns(RopeWarning, match="PackingCollator"):
        train(patch(tiny.build("qwen2_vl")), examples, transformers.DataCollatorWithFlattening())
