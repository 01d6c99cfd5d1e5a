"""TRL's SFTTrainer: with its own packing, with ours, and with an adapter."""

import datasets
import peft
import pytest
import tokenizers
import torch
import transformers
import trl
from support import tiny_models as tiny

from ropecore import ConfigError
from ropecore.integrations.transformers import PackingCollator, patch

YARN = {"rope_type": "yarn", "factor": 4.0}
ROWS = [{"input_ids": list(range(5 + n, 11 + 2 * n))} for n in range(8)]
load = transformers.AutoModelForCausalLM.from_pretrained


@pytest.fixture
def sft(tmp_path):
    """Two steps of plain SGD. It returns the Trainer, and the weights that it changed."""

    def run(model, rows=ROWS, collator=None, adapter=None, **options):
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=words, pad_token="a", eos_token="b"
        )
        options |= {"max_steps": 2, "per_device_train_batch_size": 2, "learning_rate": 0.1}
        arguments = trl.SFTConfig(
            str(tmp_path), optim="sgd", use_cpu=True, bf16=False, report_to=[], **options
        )
        trainer = trl.SFTTrainer(
            model,
            arguments,
            collator,
            datasets.Dataset.from_list(rows),
            processing_class=tokenizer,
            peft_config=adapter,
        )
        trainer.train()
        weights = trainer.model.named_parameters()
        return trainer, {name: x.detach() for name, x in weights if x.requires_grad}

    return run


def test_its_own_packing_gives_the_stock_weights(sft, rotations):
    model, options = patch(tiny.build("qwen3")), {"packing": True, "max_length": 24}
    rotations.clear()
    tiny.assert_close(sft(model, **options)[1], sft(tiny.build("qwen3"), **options)[1])
    assert set(rotations) == {(4, True)}


def test_our_collator_trains_as_its_padding_does(sft):
    model = patch(tiny.build("qwen3"))
    tiny.assert_close(sft(model, ROWS, PackingCollator(model))[1], sft(tiny.build("qwen3"))[1])


def test_our_collator_packs_images(sft, train):
    examples = [tiny.document((1, 4, 2 * n), seed=n) for n in (1, 2, 3, 4)]
    rows = [{name: x.tolist() for name, x in each.items()} for each in examples]
    model, stock = patch(tiny.build("qwen3_vl")), tiny.build("qwen3_vl")
    options = {"dataset_kwargs": {"skip_prepare_dataset": True}, "remove_unused_columns": False}
    weights = sft(model, rows, PackingCollator(model), **options)[1]
    tiny.assert_close(weights, train(stock, examples, PackingCollator(stock))[1])


def test_an_adapter_needs_the_scaled_base(sft, tmp_path_factory, tmp_path):
    def lora():
        return peft.LoraConfig(target_modules=["q_proj"], task_type="CAUSAL_LM")

    model, base = patch(tiny.build("qwen3"), YARN), tmp_path_factory.mktemp("base")
    model.save_pretrained(base)
    with pytest.raises(ConfigError, match="Save the scaled base model first"):
        sft(model, adapter=lora())
    trainer, _ = sft(patch(load(base)), adapter=lora())
    trainer.save_model()
    loaded, tokens = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path), torch.arange(60)[None]
    tiny.assert_close(loaded(tokens).logits, trainer.model.eval()(tokens).logits)
