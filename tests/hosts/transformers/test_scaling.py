"""`rope_scaling` and `fixed_length`, against stock models that were built with the scaling."""

import warnings

import pytest
import torch
import transformers
from support import tiny_models as tiny

import ropecore
from ropecore import ConfigError, RopeWarning
from ropecore.integrations.transformers import patch, unpatch

YARN = {"rope_type": "yarn", "factor": 4.0}
MLA_YARN = YARN | {"mscale": 0.7, "mscale_all_dim": 1.0}
DYNAMIC = {"rope_type": "dynamic", "factor": 4.0}
LONGROPE = {"rope_type": "longrope", "factor": 2.0, "short_factor": [2.0] * 8}
LONGROPE["long_factor"] = [3.0] * 8

CASES = [
    *((name, YARN) for name in ("glm", "gemma3", "llama3", "qwen2_5_vl", "qwen3_vl")),
    ("qwen2", {"type": "linear", "factor": 2.0}),
    ("qwen2", {"rope_theta": 100.0}),
    ("qwen2", LONGROPE),
    ("qwen2-yarn", {"factor": 16.0}),
    ("qwen2-yarn", {"rope_type": "default"}),
    ("gemma3", {"sliding_attention": YARN}),
    ("deepseek-v3", MLA_YARN),
    ("deepseek-v3-yarn", {"factor": 40.0}),
    ("deepseek-v3-yarn", {"rope_type": "default"}),
]


@pytest.mark.parametrize(("name", "scaling"), CASES, ids=str)
def test_the_saved_model_is_the_scaled_one(name, scaling, tmp_path, no_other_patches):
    model, inputs = tiny.build(name), tiny.batch(name)
    unscaled = tiny.logits(model, inputs)
    wanted, before = ropecore.load(model.config, rope_scaling=scaling), tiny.snapshot(model)
    assert tiny.snapshot(unpatch(patch(model, scaling))) == before
    patch(model, scaling).save_pretrained(tmp_path)
    tiny.assert_differ(tiny.logits(model, inputs), unscaled)

    stock = tiny.auto_class(name).from_pretrained(tmp_path)
    tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))
    saved = ropecore.load(tmp_path)
    assert (saved.specs, saved.context_length) == (wanted.specs, wanted.context_length)


@pytest.mark.parametrize(("name", "scaling"), [("qwen2", YARN), ("deepseek-v3", MLA_YARN)])
def test_yarn_equals_a_model_built_with_it(name, scaling):
    block = scaling | {"rope_theta": 1e4, "original_max_position_embeddings": 64}
    stock = tiny.build(name, rope_parameters=block, max_position_embeddings=256)
    model, inputs = patch(tiny.build(name), rope_scaling=scaling), tiny.batch(length=100)
    tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))
    assert model.config.to_dict() == stock.config.to_dict()


def test_a_flat_block_scales_only_the_layers_that_the_family_scales():
    blocks = patch(tiny.build("gemma3"), YARN).config.rope_parameters
    assert blocks["sliding_attention"] == {"rope_type": "default", "rope_theta": 1e4}
    assert blocks["full_attention"] == tiny.YARN | {"rope_theta": 1e6}


def test_a_config_whose_head_dim_is_null(tmp_path):
    config = transformers.MixtralConfig(**tiny.SIZES, num_local_experts=2)
    model, inputs = transformers.MixtralForCausalLM(config).eval(), tiny.batch()
    patch(model, YARN).save_pretrained(tmp_path)
    stock = transformers.MixtralForCausalLM.from_pretrained(tmp_path)
    tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))
    assert unpatch(model).config.head_dim is None


@pytest.mark.parametrize("scaling", [{"rope_type": "linear", "factor": 2.0}, {"type": "default"}])
def test_a_scaling_keeps_the_keys_that_the_attention_reads(scaling, tmp_path):
    def built(block):
        torch.manual_seed(0)
        block = block | {"rope_theta": 1e4, "llama_4_scaling_beta": 0.5}
        block["original_max_position_embeddings"] = 4
        config = transformers.Ministral3Config(**tiny.SIZES, head_dim=16, rope_parameters=block)
        return transformers.Ministral3ForCausalLM(config).eval()

    model, inputs = built({"rope_type": "yarn", "factor": 16.0, "beta_fast": 9.0}), tiny.batch()
    patch(model, scaling).save_pretrained(tmp_path)
    assert "beta_fast" not in model.config.rope_parameters
    for stock in (built(scaling), type(model).from_pretrained(tmp_path)):
        tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))
    ropecore.load(tmp_path)  # It does not refuse the key that was kept.


def test_generation_runs_past_the_trained_length():
    model, inputs = tiny.build("qwen2"), tiny.batch(length=60)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the default length
        assert model.generate(**inputs).shape[1] == 64
        assert patch(model, YARN).generate(**inputs).shape[1] == 80


def test_a_model_that_shares_the_config_is_left_alone():
    model = tiny.build("qwen2")
    other = type(model)(model.config)
    assert other.config is model.config
    before = other.config.to_dict()
    patch(model, YARN)
    assert other.config.to_dict() == before
    assert model.model.layers[0].self_attn.config is model.config


def test_unpatch_keeps_later_changes_to_the_config():
    model = patch(tiny.build("qwen2_vl"), YARN)
    model.resize_token_embeddings(100, mean_resizing=False)
    text = unpatch(model).config.text_config
    assert (text.vocab_size, text.max_position_embeddings) == (100, 64)
    assert text.rope_parameters == tiny.config("qwen2_vl").text_config.rope_parameters
    assert model.model.language_model.config is text


@pytest.mark.parametrize(
    ("name", "scaling", "message"),
    [
        ("qwen2", {"rope_type": "yran", "factor": 2.0}, "Did you mean 'yarn'"),
        ("qwen2", {"rope_type": "yarn"}, "factor is missing"),
        ("qwen2", "yarn", "must be a mapping"),
        ("qwen2", {"rope_type": "ntk", "factor": 2.0}, "transformers has no 'ntk' scaling"),
        ("phi3", YARN, "yarn|short_factor"),  # Saved, it would be read as LongRoPE.
    ],
)
def test_a_bad_scaling_changes_nothing(name, scaling, message, no_other_patches):
    model = tiny.build(name)
    before = tiny.snapshot(model)
    with pytest.raises(ConfigError, match=message):
        patch(model, scaling)
    assert tiny.snapshot(model) == before


def test_a_softmax_scale_set_by_hand_is_not_overwritten():
    model = tiny.build("deepseek-v3")
    model.model.layers[1].self_attn.scaling = 0.5
    with pytest.raises(ConfigError, match=r"layers.1.self_attn.scaling .* is 0.5"):
        patch(model, MLA_YARN)


def test_dynamic_scaling_follows_each_call_and_remembers_none():
    model = patch(tiny.build("llama"), DYNAMIC)
    for length in (120, 80, 20):
        stock = tiny.build("llama", rope_parameters=DYNAMIC | {"rope_theta": 1e4})
        inputs = tiny.batch(length=length)
        tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))


def test_a_dynamic_model_that_has_grown_can_be_patched():
    model = tiny.build("llama", rope_parameters=DYNAMIC | {"rope_theta": 1e4})
    inputs = tiny.batch(length=100)
    expected = tiny.logits(model, inputs)
    tiny.assert_close(tiny.logits(patch(model), inputs), expected)


@pytest.mark.parametrize("scaling", [DYNAMIC, LONGROPE], ids=["dynamic", "longrope"])
def test_a_cache_across_the_trained_length(scaling):
    inputs = tiny.batch(length=62)
    with pytest.warns(RopeWarning, match="fixed_length"):
        tiny.generate(patch(tiny.build("llama"), scaling), inputs, tokens=6)

    model = patch(tiny.build("llama"), scaling, fixed_length=67)
    tokens, cached = tiny.generate(model, inputs, tokens=6)
    stock = transformers.AutoModelForCausalLM.from_config(model.config).eval()
    stock.load_state_dict(model.state_dict())
    with torch.no_grad():  # The stock model, given all 67 tokens at once, needs no cache.
        tiny.assert_close(cached[:, 0], stock(tokens[:1, :67]).logits[0, 61:])


def test_a_bad_fixed_length_changes_nothing(no_other_patches):
    model = tiny.build("llama")
    before = tiny.snapshot(model)
    with pytest.raises(ConfigError, match="fixed_length is 0"):
        patch(model, DYNAMIC, fixed_length=0)
    assert tiny.snapshot(model) == before
