"""A patched model computes what the stock one does, with our kernel."""

import random
from types import SimpleNamespace

import pytest
import torch
from support.diffusion import FAMILIES
from support.diffusion.hosts import HOSTS, batch, host, results
from support.diffusion.probe import WIDTH, tiny
from support.kernel_runs import recorded_launches

import ropecore
from ropecore.integrations.diffusers import describe, patch, unpatch

# The norms of q and k that are followed by a rotation.
FUSED = {
    "flux": 10,
    "wan": 4,
    "qwen_image": 8,
    "qwen_image_layered": 4,
    "flux2": 6,
    "chroma": 6,
    "chronoedit": 2,
    "hunyuan_video": 4,
    "pan2": 2,
}


@pytest.mark.parametrize("name", HOSTS)
def test_outputs_and_gradients_are_the_stock_models(name, kernel_runs):
    model = host(name)
    batches = [batch(name, grid) for grid in [(2, 3, 5), (1, 6, 1), (3, 4, 2)]]
    expected = [results(model, inputs) for inputs in batches]
    assert patch(model) is model
    for inputs, stock in zip(batches, expected, strict=True):
        kernel_runs.clear()
        torch.testing.assert_close(results(model, inputs), stock, atol=1e-4, rtol=1e-4)
        assert kernel_runs == [True] * FUSED[name]


OTHERS = """Bria OvisImage LongCatImage Flux3 NucleusMoE HunyuanImage SkyReelsV2 MotifVideo
EasyAnimate QwenImageControlNet"""


@pytest.mark.parametrize("prefix", OTHERS.split())
def test_the_guides_other_models_pass_the_trial_and_are_fused(prefix):
    name = next(name for name in FAMILIES if name.startswith(prefix))
    model = patch(tiny(name, **FAMILIES[name].config(random.Random(name))))
    assert set(describe(model).values()) == {"patched", "fused"}


@pytest.mark.parametrize("name", ["flux", "wan", "qwen_image"])
def test_the_fused_kernel_is_launched_in_both_directions(name):
    model = patch(host(name))
    with recorded_launches() as launches:
        results(model, batch(name))
    assert all(options.norm for options, _ in launches)
    is_backward = [bool(layouts.q_grad) for _, layouts in launches]
    assert is_backward == [False] * FUSED[name] + [True] * FUSED[name]


@pytest.mark.parametrize("name", ["flux", "wan", "qwen_image"])
def test_bfloat16_is_no_further_from_float32_than_the_stock_model(name, kernel_runs):
    def error(model):
        half = {
            k: v.bfloat16() if "states" in k and v.is_floating_point() else v
            for k, v in inputs.items()
        }
        half |= {k: inputs[k].bfloat16() for k in inputs.keys() & {"pooled_projections"}}
        return (model(**half).sample - exact).norm()

    model, inputs = host(name), batch(name)
    exact = model(**inputs).sample
    stock = error(model.to(torch.bfloat16))
    patch(model)
    kernel_runs.clear()
    assert error(model) < 1.2 * stock
    assert kernel_runs == [True] * FUSED[name]


@pytest.mark.parametrize("name", ["flux", "wan", "qwen_image"])
def test_autocast_gives_what_it_does_in_the_stock_model(name):
    model, inputs = host(name), batch(name)
    with torch.autocast("cpu", torch.bfloat16):
        stock = model(**inputs).sample
        torch.testing.assert_close(patch(model)(**inputs).sample, stock, atol=0.05, rtol=0.05)


@pytest.mark.parametrize("name", ["flux", "wan", "qwen_image"])
def test_unpatch_restores_every_bit_and_every_object(name, kernel_runs):
    def state(model):
        processors = {
            key: (each, type(each), dict(vars(each))) for key, each in model.attn_processors.items()
        }
        hooks = [
            (m.training, len(m._forward_pre_hooks), len(m._forward_hooks)) for m in model.modules()
        ]
        return dict(model.named_modules()), processors, hooks, repr(model)

    model, inputs = host(name).train(), batch(name)
    before, keys, stock = state(model), list(model.state_dict()), results(model, inputs)
    seed = torch.get_rng_state()
    assert list(patch(model).state_dict()) == keys
    assert torch.equal(torch.get_rng_state(), seed)
    assert unpatch(model) is model
    assert state(model) == before
    kernel_runs.clear()
    torch.testing.assert_close(results(model, inputs), stock, atol=0, rtol=0)
    assert not kernel_runs


def test_wans_image_to_video_model_is_patched(kernel_runs):
    model = host("wan", image_dim=WIDTH, added_kv_proj_dim=32)
    inputs = batch("wan") | {"encoder_hidden_states": torch.randn(2, 512, WIDTH)}
    inputs["encoder_hidden_states_image"] = torch.randn(2, 3, WIDTH)
    stock = results(model, inputs)
    patch(model)
    kernel_runs.clear()
    torch.testing.assert_close(results(model, inputs), stock, atol=1e-4, rtol=1e-4)
    assert kernel_runs == [True] * 4


def test_a_model_with_unusual_inputs_is_patched_with_trial_inputs(kernel_runs):
    model = tiny(
        "WanVACETransformer3DModel", attention_head_dim=12, vace_layers=[0], vace_in_channels=8
    )
    with pytest.raises(ropecore.ConfigError, match="trial_inputs"):
        patch(model)
    small, inputs = batch("wan", (1, 2, 2)), batch("wan")
    for each in (small, inputs):
        each["control_hidden_states"] = each["hidden_states"].repeat(1, 2, 1, 1, 1).cos()
    stock = model(**inputs).sample
    patch(model, trial_inputs=small)
    kernel_runs.clear()
    torch.testing.assert_close(model(**inputs).sample, stock, atol=1e-4, rtol=1e-4)
    assert kernel_runs == [True] * 4


def test_heads_first_models_are_patched_and_follow_fps(kernel_runs):
    model = tiny("CosmosTransformer3DModel", attention_head_dim=12, concat_padding_mask=False)
    inputs = batch("wan") | {"fps": 10}
    stock = results(model, inputs)
    patch(model)
    kernel_runs.clear()
    torch.testing.assert_close(results(model, inputs), stock, atol=1e-4, rtol=1e-4)
    assert kernel_runs == [True] * 2


def test_a_video_may_be_longer_than_the_stock_table():
    short, long = host("wan", rope_max_seq_len=8), host("wan")
    inputs = batch("wan", (12, 1, 2))
    torch.testing.assert_close(patch(short)(**inputs).sample, long(**inputs).sample)


def test_ids_that_do_not_fit_the_tokens_are_an_error():
    model, inputs = patch(host("flux")), batch("flux")
    with pytest.raises(ropecore.TensorError, match="37 tokens, but 36 positions"):
        model(**inputs | {"txt_ids": inputs["txt_ids"][1:]})


def _changed_base():
    model = host("flux")
    model.pos_embed.theta = 10_100
    return model


def _unusual_processor():
    """It also attends with the queries as they were before the rotation."""
    model = host("wan")
    stock = type(model.blocks[0].attn1.processor)

    class Unusual(stock):
        def __call__(self, attn, x, text=None, mask=None, rotary_emb=None):
            return super().__call__(attn, x, text, mask, rotary_emb) + attn.norm_q(attn.to_q(x))

    model.blocks[1].attn1.set_processor(Unusual())
    return model


def _cached():
    from diffusers import FirstBlockCacheConfig

    model = host("flux")
    model.enable_cache(FirstBlockCacheConfig())
    return model


_SANA = {"attention_head_dim": 12, "cross_attention_dim": 24, "cross_attention_head_dim": 12}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (_changed_base, "changed after"),
        (_unusual_processor, "Unusual does to q and k"),
        (_cached, "enable_cache"),
        (lambda: tiny("SanaVideoTransformer3DModel", **_SANA), "scaled_dot_product_attention"),
        (lambda: tiny("MochiTransformer3DModel", attention_head_dim=8), "learned"),
        (lambda: tiny("Kandinsky5Transformer3DModel", model_dim=64), "2 rotations"),
        (
            lambda: tiny("SD3Transformer2DModel", caption_projection_dim=128),
            "SD3Transformer2DModel",
        ),
    ],
)
def test_other_models_are_refused_unchanged(make, cause):
    def state():
        processors = [type(getattr(m, "processor", None)) for m in model.modules()]
        hooks = [len(m._forward_pre_hooks) + len(m._forward_hooks) for m in model.modules()]
        return dict(model.named_modules()), processors, hooks

    model = make()
    before = state()
    with pytest.raises(ropecore.ConfigError, match=f"(?s)is unchanged.*{cause}"):
        patch(model)
    assert state() == before


def test_misuse_is_named():
    model = host("wan")
    with pytest.raises(ropecore.ConfigError, match="not patched"):
        unpatch(model)
    with pytest.raises(ropecore.ConfigError, match="patched already"):
        patch(patch(model))
    with pytest.raises(ropecore.ConfigError, match=r"pipe\.transformer"):
        patch(object())
    assert model.rope.max_seq_len == 1024


def test_a_norm_that_is_not_the_plugins_stays_unfused_and_right():
    model, inputs = host("wan"), batch("wan")
    model.blocks[1].attn1.norm_k.eps = 0.5
    stock = results(model, inputs)
    states = describe(patch(model))
    assert "does not compute the norm" in states.pop("blocks.1.attn1.norm_k")
    assert list(states.values()) == ["patched", "fused", "fused", "fused"]
    torch.testing.assert_close(results(model, inputs), stock, atol=1e-4, rtol=1e-4)


def test_an_undescribed_attention_stays_unfused_and_right(kernel_runs):
    model, inputs = host("wan"), batch("wan")
    model.__class__ = type("AcmeTransformer", (type(model),), {"__module__": "diffusers"})
    spec = ropecore.axial_spec(16, (8, 4, 4), 1e4, pairing="adjacent")

    def positions(inputs):
        builder = ropecore.AxialBuilder(inputs, axes=3)
        builder.grid(inputs.grid(), inputs.grid().indices())
        return builder.build()

    plugin = SimpleNamespace(
        rope_config=ropecore.hookimpl(lambda config: ropecore.RopeLayout.uniform(spec)),
        axial_input_positions=ropecore.hookimpl(positions),
    )
    stock = results(model, inputs)
    ropecore.registry.register(plugin, "AcmeTransformer")
    try:
        patch(model, ignore=["rope_max_seq_len"])
        kernel_runs.clear()
        torch.testing.assert_close(results(model, inputs), stock, atol=1e-4, rtol=1e-4)
    finally:
        ropecore.registry.unregister("AcmeTransformer")
    assert kernel_runs == [False] * 4
    assert "does not describe" in describe(model)["blocks.0.attn1.norm_q"]


def test_a_controlnet_is_patched(kernel_runs):
    model = tiny("FluxControlNetModel", attention_head_dim=24, axes_dims_rope=[4, 8, 12])
    torch.nn.init.normal_(model.controlnet_single_blocks[0].weight)
    inputs = batch("flux") | {"guidance": None, "joint_attention_kwargs": None}
    inputs["controlnet_cond"] = inputs["hidden_states"]
    stock = model(**inputs)[1]
    patch(model)
    kernel_runs.clear()
    torch.testing.assert_close(model(**inputs)[1], stock, atol=1e-4, rtol=1e-4)
    assert kernel_runs == [True] * 6


def test_a_refusal_names_an_untested_release(monkeypatch):
    monkeypatch.setattr("diffusers.__version__", "7.1.0")
    with pytest.raises(ropecore.ConfigError, match=r"diffusers 7\.1\.0, and ropecore was tested"):
        patch(_changed_base())
