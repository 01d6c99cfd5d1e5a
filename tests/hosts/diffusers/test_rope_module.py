"""Changes to a model's rope module take effect or are refused, and scalings reach the kernel."""

import copy
import functools
import math
import pickle
import sys

import pytest
import torch
from support.diffusion.hosts import HOSTS, batch, host

import ropecore
from ropecore.integrations.diffusers import describe, patch, rescale, unpatch
from ropecore_hosts.diffusers import trial

LONG = (40, 1, 2)  # More frames than any trial has.
RIFLEX = {"rope_type": "riflex", "pair": 1, "frames": 40, "axes": [0]}
YARN = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 8, "axes": [1, 2]}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def assert_same(model, stock, inputs):
    torch.testing.assert_close(model(**inputs).sample, stock(**inputs).sample, atol=1e-4, rtol=0)


def late(tables):
    """A change that no small input shows."""
    return tuple(x.flip(0).flip(1) if x.numel() // x.shape[-1] == 80 else x for x in tables)


class Wrapper(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return late(self.inner(x))


def subclass(model, monkeypatch):
    stock = copy.deepcopy(getattr(model.rope, "stock", model.rope))
    kind = type(stock)
    stock.__class__ = type("Long", (kind,), {"forward": lambda m, x: late(kind.forward(m, x))})
    model.rope = stock


def own_forward(model, monkeypatch):
    forward = model.rope.forward
    model.rope.forward = functools.wraps(forward)(lambda x: late(forward(x)))


def foreign_forward(model, monkeypatch):
    other = host("wan").rope
    model.rope.forward = lambda x: late(other(x))


def under_offloading(model, monkeypatch):
    from accelerate.hooks import ModelHook, add_hook_to_module

    own_forward(model, monkeypatch)
    add_hook_to_module(model.rope, ModelHook())


def library_hook(model, monkeypatch):
    from diffusers.hooks import HookRegistry, ModelHook

    hook = type("Late", (ModelHook,), {"post_forward": lambda self, module, x: late(x)})()
    HookRegistry.check_if_exists_or_initialize(model.rope).register_hook(hook, "late")


def class_forward(model, monkeypatch):
    kind = type(getattr(model.rope, "stock", model.rope))
    forward = kind.forward
    monkeypatch.setattr(kind, "forward", functools.wraps(forward)(lambda *x: late(forward(*x))))


def helper_function(model, monkeypatch):
    home = sys.modules[type(model).__module__]
    make = home.get_1d_rotary_pos_embed
    monkeypatch.setattr(
        home, "get_1d_rotary_pos_embed", lambda *args, **kwargs: late(make(*args, **kwargs))
    )


def decorated_function(model, monkeypatch):
    helper_function(model, monkeypatch)
    home = sys.modules[type(model).__module__]
    decorated = torch.no_grad()(home.get_1d_rotary_pos_embed)
    monkeypatch.setattr(home, "get_1d_rotary_pos_embed", decorated)


def new_attribute(model, monkeypatch):
    kind = type(getattr(model.rope, "stock", model.rope))
    forward = kind.forward
    if not hasattr(forward, "reads_it"):
        vars(changed := lambda m, x: getattr(m, "change", tuple)(forward(m, x)))["reads_it"] = True
        monkeypatch.setattr(kind, "forward", changed)
    model.rope.change = late


def partial_function(model, monkeypatch):
    home = sys.modules[type(model).__module__]
    scaled = functools.partial(home.get_1d_rotary_pos_embed, ntk_factor=8.0)
    monkeypatch.setattr(home, "get_1d_rotary_pos_embed", scaled)


def table_data(model, monkeypatch):
    model.rope.freqs_sin.data[30:].neg_()


def new_table(model, monkeypatch):
    model.rope.freqs_cos = model.rope.freqs_cos.index_fill(0, torch.tensor([35]), 0)


def new_buffer(model, monkeypatch):
    table = model.rope.freqs_cos.index_fill(0, torch.tensor([35]), 0)
    model.rope.register_buffer("freqs_cos", table, persistent=False)


def apparent_class(model, monkeypatch):
    forward = type(model.rope).forward
    kind = type("Long", (type(model.rope),), {"forward": lambda m, x: late(forward(m, x))})
    model.rope.__class__ = kind


def global_hook(model, monkeypatch):
    def hook(module, args, output):
        return late(output) if module is model.rope else None

    monkeypatch.setitem(torch.nn.modules.module._global_forward_hooks, id(model), hook)


CHANGES = [
    ("wan", lambda model, _: setattr(model, "rope", Wrapper(model.rope))),
    ("wan", lambda model, _: model.rope.register_forward_hook(lambda m, args, x: late(x))),
    *(("wan", each) for each in (subclass, own_forward, under_offloading, library_hook)),
    *(("wan", each) for each in (class_forward, table_data, new_table, new_buffer)),
    *(("wan", each) for each in (foreign_forward, apparent_class, global_hook)),
    ("wan", new_attribute),
    ("hunyuan_video", helper_function),
    ("hunyuan_video", decorated_function),
    ("hunyuan_video", lambda model, _: vars(model.rope).update(theta=3.0)),
    ("hunyuan_video", lambda model, _: setattr(model.rope, "theta", 3.0)),
]


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_a_change_before_the_patch_is_refused(name, change, monkeypatch):
    change(model := host(name), monkeypatch)
    with pytest.raises(ropecore.ConfigError, match="changed after the model was built"):
        patch(model)


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_a_change_after_the_patch_takes_effect_unless_it_would_drop_a_scaling(
    name, change, monkeypatch
):
    stock, inputs = host(name), batch(name, LONG)
    model, scaled = patch(host(name)), patch(host(name), RIFLEX)
    before = stock(**inputs).sample
    for each in (stock, model, scaled):
        change(each, monkeypatch)
    assert (stock(**inputs).sample - before).abs().max() > 1e-3
    assert_same(model, stock, inputs)
    assert all(state.startswith("not ") for state in describe(model).values())
    with pytest.raises(ropecore.RopeError, match="cannot reach its rope module"):
        scaled(**inputs)
    assert_same(rescale(scaled, None), stock, inputs)


def test_a_partial_in_place_of_the_helper_takes_effect(monkeypatch):
    stock, model, inputs = host("flux"), patch(host("flux")), batch("flux")
    before = stock(**inputs).sample
    partial_function(stock, monkeypatch)
    assert (stock(**inputs).sample - before).abs().max() > 1e-3
    assert_same(model, stock, inputs)


def test_the_trial_leaves_nothing_in_the_module_s_caches():
    stock, model = host("qwen_image"), patch(host("qwen_image"))
    for rope in (stock.pos_embed, model.pos_embed):
        rope.pos_freqs, rope.neg_freqs = rope.pos_freqs**2, rope.neg_freqs**2
    assert_same(model, stock, batch("qwen_image"))


def test_a_hook_on_the_rope_module_outlives_the_patch():
    stock, model = host("wan"), patch(host("wan"))
    for each in (stock, model):
        each.rope.register_forward_hook(lambda module, args, output: late(output))
    assert_same(unpatch(model), stock, batch("wan", LONG))


def test_unpatch_does_not_lose_a_wrapped_forward():
    own_forward(model := patch(host("wan")), None)
    with pytest.raises(ropecore.ConfigError, match="unpatch would lose"):
        unpatch(model)


@pytest.mark.parametrize(
    ("name", "home"),
    [("flux", "transformers.transformer_flux"), ("hunyuan_video", "embeddings")],
)
def test_another_function_to_apply_the_tables_takes_effect(name, home, monkeypatch):
    stock, model, home = host(name), patch(host(name)), sys.modules[f"diffusers.models.{home}"]
    before, apply = stock(**batch(name)).sample, home.apply_rotary_emb
    monkeypatch.setattr(home, "apply_rotary_emb", lambda *args, **kw: 2 * apply(*args, **kw))
    assert (stock(**batch(name)).sample - before).abs().max() > 1e-3
    assert_same(model, stock, batch(name))
    assert "fused" not in describe(model).values()


@torch.enable_grad()
def test_ids_that_are_trained_get_their_gradient():
    def gradient(model):
        inputs, scale = batch("flux"), torch.ones((), requires_grad=True)
        model(**inputs | {"img_ids": inputs["img_ids"] * scale}).sample.square().sum().backward()
        return scale.grad

    torch.testing.assert_close(gradient(patch(host("flux"))), gradient(host("flux")))


@pytest.mark.parametrize("name", HOSTS)
@torch.enable_grad()
def test_a_recomputed_block_keeps_the_scaling_of_its_forward_pass(name):
    def gradients(model):
        scalings = [{"rope_type": "linear", "factor": n, "axes": [1, 2]} for n in (8, 1)]
        sum(rescale(model, x)(**batch(name)).sample.square().sum() for x in scalings).backward()
        return [x.grad for x in model.parameters()]

    recomputing = patch(host(name))
    recomputing.enable_gradient_checkpointing()
    torch.testing.assert_close(gradients(recomputing), gradients(patch(host(name))))


def test_a_table_that_is_trained_gets_its_gradient():
    model = patch(host("wan"))
    with torch.enable_grad():
        table = model.rope.freqs_cos.requires_grad_()
        model(**batch("wan")).sample.sum().backward()
    assert table.grad.any()


@pytest.mark.parametrize("name", ["wan", "qwen_image"])
def test_casts_are_no_change(name):
    model = patch(host(name).to(torch.bfloat16))
    for dtype in (torch.float32, torch.bfloat16):
        assert set(describe(model.to(dtype)).values()) == {"patched", "fused"}


@pytest.mark.slow
def test_compiled_code_refuses_an_edited_table():
    model, inputs = patch(host("wan", num_layers=1)), batch("wan")
    compiled = torch.compile(model.rope, fullgraph=True, backend="eager")
    compiled(inputs["hidden_states"])
    table_data(model, None)
    with pytest.raises(RuntimeError, match="freqs_sin was edited"):
        compiled(inputs["hidden_states"])


def test_riflex_is_the_edit_of_the_stock_table(kernel_runs):
    stock, inputs = host("wan"), batch("wan", LONG)
    angles = torch.arange(1024.0, dtype=torch.float64)[:, None] * 0.9 * math.tau / 40
    stock.rope.freqs_cos[:, 2:4], stock.rope.freqs_sin[:, 2:4] = angles.cos(), angles.sin()
    model = pickle.loads(pickle.dumps(patch(host("wan"), RIFLEX)))
    kernel_runs.clear()
    assert_same(model, stock, inputs)
    assert kernel_runs == [True] * 4
    assert_same(unpatch(model), host("wan"), inputs)


def flux_with_ntk(factor, scale=1.0):
    def forward(ids):
        bases = [1e4, *(1e4 * factor ** (d / (d - 2)) for d in (8, 12))]
        runs = zip(ids.double().T, bases, (4, 8, 12), strict=True)
        angles = torch.cat([i[:, None] * b ** -(torch.arange(0, d, 2) / d) for i, b, d in runs], 1)
        return tuple(scale * f(angles).repeat_interleave(2, 1) for f in (torch.cos, torch.sin))

    model = host("flux")
    model.pos_embed.forward = forward
    return model


def test_the_scaling_changes_between_steps_with_no_trial(monkeypatch):
    model, inputs = patch(host("flux")), batch("flux", (1, 9, 7))
    attention = model.transformer_blocks[0].attn  # This one gets tables, which must follow too.
    attention.set_processor(type("Other", (type(attention.processor),), {})())
    monkeypatch.delattr(trial, "observe")
    for factor in (4.0, 1.5):
        rescale(model, {"rope_type": "ntk", "factor": factor, "axes": [1, 2]})
        assert_same(model, flux_with_ntk(factor), inputs)
    with pytest.raises(ropecore.ConfigError, match="alpah"):
        rescale(model, {"rope_type": "ntk", "factor": 2, "alpah": 2, "axes": [1]})
    assert_same(model, flux_with_ntk(1.5), inputs)
    rescale(model, YARN | {"factor": 1, "attention_factor": 1.2})
    assert_same(model, flux_with_ntk(1.0, 1.2), inputs)
    assert_same(rescale(model, None), host("flux"), inputs)


@pytest.mark.slow
def test_compiled_code_follows_a_new_scaling():
    model, eager = (patch(host("flux", num_layers=1, num_single_layers=0)) for _ in range(2))
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for factor in (4.0, 1.5):
        for each in (model, eager):
            rescale(each, {"rope_type": "ntk", "factor": factor, "axes": [1, 2]})
        assert_same(compiled, eager, batch("flux"))


def test_yarns_factor_is_refused_where_text_would_miss_it():
    model = host("hunyuan_video")
    with pytest.raises(ropecore.ConfigError, match=r"unchanged.*attention_factor"):
        patch(model, YARN)
    patch(model, YARN | {"attention_factor": 1})


def test_an_unread_key_can_be_waived():
    model = host("wan")
    model.register_to_config(rope_theta=5.0)
    with pytest.raises(ropecore.ConfigError, match="rope_theta"):
        patch(model)
    assert_same(rescale(patch(model, ignore=["rope_theta"]), None), host("wan"), batch("wan"))
