"""A model that cannot be patched is refused, with the reason, and is left as it was."""

import sys

import pytest
import torch
import transformers
from support import tiny_models as tiny

from ropecore import ConfigError, RopeError, UnknownArchitectureError
from ropecore.integrations.transformers import describe, patch, restore, unpatch

pytestmark = pytest.mark.usefixtures("no_other_patches")

MISMATCH = "is not the rotation that the plugin"


def assert_refused(model, message, error=ConfigError):
    before = tiny.snapshot(model)
    with pytest.raises(error, match=message):
        patch(model)
    assert tiny.snapshot(model) == before


def test_an_unread_key_until_it_is_ignored(tmp_path):
    model = tiny.build("qwen3_vl", rope_stretch=3)
    assert_refused(model, r"ignore=\['text_config.rope_stretch'\]")
    patch(model, tiny.YARN, ignore=["text_config.rope_stretch"]).save_pretrained(tmp_path)
    loaded = restore(type(model).from_pretrained(tmp_path), tmp_path)
    assert set(describe(loaded).values()) == {"patched", "fused"}


def test_a_refusal_under_an_untested_release_says_so(monkeypatch):
    model = tiny.build("qwen2")
    model.model.rotary_emb.inv_freq *= 2
    monkeypatch.setattr(sys.modules["transformers"], "__version__", "7.0.0")
    assert_refused(model, "This is transformers 7.0.0, and ropecore was tested with")


def test_an_unknown_model():
    config = transformers.GPT2Config(n_embd=8, n_head=1, n_layer=1, n_positions=8, vocab_size=8)
    model = transformers.GPT2LMHeadModel(config)
    assert_refused(model, "gpt2", UnknownArchitectureError)
    model.config.__class__ = transformers.Qwen2Config
    model.config.head_dim = 8
    assert_refused(model, "no rotary embedding module")


def test_a_plugin_with_the_other_pairing():
    model = tiny.build("cohere")
    model.config.__class__ = transformers.Qwen2Config
    assert_refused(model, MISMATCH)


def test_a_plugin_with_the_other_axis_layout():
    model = tiny.build("qwen3_vl")
    model.config.__class__ = transformers.Qwen2VLConfig
    assert_refused(model, MISMATCH)


@pytest.mark.parametrize("change", [{"rope_theta": 10_050.0}, tiny.YARN], ids=["base", "yarn"])
def test_a_config_edited_after_the_model_was_built(change):
    model = tiny.build("qwen2")
    model.config.rope_parameters.update(change)
    assert_refused(model, MISMATCH)


@pytest.mark.parametrize("pair", [0, 7], ids=["fastest", "slowest"])
def test_one_frequency_changed_by_a_thousandth(pair):
    model = tiny.build("qwen2", rope_parameters={"rope_type": "default", "rope_theta": 1e6})
    model.model.rotary_emb.inv_freq[pair] *= 1.001
    assert_refused(model, MISMATCH)


def test_a_hook_that_changes_the_rotation():
    model = tiny.build("qwen2")
    model.model.rotary_emb.register_forward_hook(lambda module, args, out: (out[0], -out[1]))
    assert_refused(model, MISMATCH)


def test_a_difference_in_one_layer_type():
    model = tiny.build("gemma3")
    model.model.rotary_emb.full_attention_attention_scaling = 1.01
    assert_refused(model, "in its full_attention layers")


def test_a_difference_past_the_trained_length():
    model = tiny.build("phi3-longrope")
    rotary = model.model.rotary_emb
    rotary.config = tiny.config("phi3-longrope")
    rotary.config.rope_parameters["long_factor"][3] = 9.0
    assert_refused(model, MISMATCH)


def test_learned_frequencies():
    model = tiny.build("qwen2")
    rotary = model.model.rotary_emb
    rotary.inv_freq = torch.nn.Parameter(rotary.inv_freq.clone())
    assert_refused(model, "holds inv_freq as a weight")


@pytest.mark.parametrize(
    "use", [lambda x: x.unsqueeze(1), lambda x: -x, lambda x: x[0], lambda x: torch.ones(1) * x]
)
def test_one_layer_that_applies_cos_and_sin_itself(use):
    model = tiny.build("qwen2")

    def own_kernel(module, args, kwargs):
        use(kwargs["position_embeddings"][0])

    model.model.layers[1].self_attn.register_forward_pre_hook(own_kernel, with_kwargs=True)
    assert_refused(model, "cos and sin were used as tensors")


def test_one_layer_that_swaps_cos_and_sin():
    model = tiny.build("qwen2")

    def swap(module, args, kwargs):
        return args, kwargs | {"position_embeddings": kwargs["position_embeddings"][::-1]}

    model.model.layers[1].self_attn.register_forward_pre_hook(swap, with_kwargs=True)
    assert_refused(model, MISMATCH)


def test_a_model_that_rotates_nothing():
    model = tiny.build("qwen2")
    for layer in model.model.layers:
        layer.self_attn.forward = lambda hidden_states, **kwargs: (hidden_states, None)
    assert_refused(model, "would have no effect")


def test_a_model_of_several_language_models():
    model = transformers.PreTrainedModel(tiny.config("qwen2"))
    model.thinker, model.talker = tiny.build("qwen2"), tiny.build("qwen2")
    assert_refused(model, "Patch one of its parts: thinker, talker")


def test_positions_that_differ():
    model = tiny.build("qwen2_vl")
    stock = model.model.get_rope_index

    def transposed(input_ids, mm_token_type_ids, image_grid_thw, attention_mask):
        grid = image_grid_thw[:, [0, 2, 1]]
        return stock(input_ids, mm_token_type_ids, grid, attention_mask=attention_mask)

    model.model.get_rope_index = transposed
    assert_refused(model, "for a trial image")


def test_patching_twice_and_unpatching_what_is_not_patched():
    model = tiny.build("qwen2")
    with pytest.raises(ConfigError, match="is not patched"):
        unpatch(model)
    assert_refused(patch(model), "patched already")
    with pytest.raises(ConfigError, match="part of a larger model"):
        unpatch(model.model)


def test_anything_but_one_model():
    two = torch.nn.ModuleList([tiny.build("qwen2"), tiny.build("qwen2")])
    for value, count in (("owner/model", 0), (torch.nn.Linear(1, 1), 0), (two, 2)):
        with pytest.raises(ConfigError, match=f"Pass one loaded transformers model.*{count}"):
            patch(value)


def test_a_call_that_was_never_checked_fails():
    model = patch(tiny.build("deepseek-v3"))
    other = patch(tiny.build("deepseek-v3-half"))  # It keeps the second function diverted.
    model.config.rope_interleave = other.config.rope_interleave
    with pytest.raises(RopeError, match="patch did not see"):
        tiny.logits(model, tiny.batch())
