"""The QK-norm inside the rotation: where it is fused, where not, and that both are right."""

import copy
import dataclasses
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from support import tiny_models as tiny
from torch import nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from ropecore import ConfigError, Model, RopeError
from ropecore.integrations.transformers import describe, patch, unpatch

FUSED, UNFUSED = (4, True), (4, False)


def pair(name="qwen3"):
    stock = tiny.with_trained_norms(tiny.build(name))
    return stock, copy.deepcopy(stock)


def attention(model):
    return model.model.layers[0].self_attn


def norm_states(model):
    return [state for name, state in describe(model).items() if ".layers.0." in name]


def assert_same(model, stock, rotations, expected):
    inputs = tiny.batch()
    rotations.clear()
    tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))
    assert rotations == expected


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "olmo2", *tiny.NORMED])
def test_fused_norms_give_the_same_model(name, rotations, no_other_patches):
    (stock, model), inputs = pair(name), tiny.batch(side="right")
    before, parameters = tiny.snapshot(model), list(model.named_parameters())
    assert set(describe(patch(model)).values()) == {"patched", "fused"}
    assert list(model.named_parameters()) == parameters
    rotations.clear()
    tiny.assert_close(tiny.gradients(model, inputs), tiny.gradients(stock, inputs))
    tiny.assert_close(tiny.generate(model, tiny.batch(), 2), tiny.generate(stock, tiny.batch(), 2))
    assert set(rotations) == {FUSED}
    model.zero_grad()
    assert tiny.snapshot(unpatch(model)) == before


def test_fusing_can_be_switched_off(rotations):
    stock, model = pair()
    assert describe(patch(model, fuse_norms=False)) == {"model.rotary_emb": "patched"}
    assert_same(model, stock, rotations, [UNFUSED] * 2)


def test_dropout_after_the_rotation_is_no_obstacle():
    model, state = tiny.build("qwen3", attention_dropout=0.5), torch.get_rng_state()
    assert set(describe(patch(model)).values()) == {"fused", "patched"}
    assert torch.equal(torch.get_rng_state(), state)


def test_a_model_without_norms_lists_none():
    for name in ("llama", "deepseek-v3"):
        assert describe(patch(tiny.build(name))) == {"model.rotary_emb": "patched"}


class Doubled(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x) * 2


class UnitLength(nn.Module):
    def forward(self, x):
        return nn.functional.normalize(x, dim=-1) * 4


CHANGES = {
    "hook": (lambda a: a.q_norm.register_forward_hook(lambda m, x, y: y * 2), "hooks"),
    "pre-hook": (lambda a: a.k_norm.register_forward_pre_hook(lambda m, x: x[0] + 1), "hooks"),
    "forward": (lambda a: setattr(a.q_norm, "forward", torch.tanh), "replaced"),
    "wrapper": (lambda a: setattr(a, "k_norm", Doubled(a.k_norm)), "wrap"),
    "unknown": (lambda a: setattr(a, "q_norm", UnitLength()), "replaced|does not compute"),
    "one norm": (lambda a: setattr(a, "q_norm", nn.Identity()), "replaced|only one"),
    "eps": (lambda a: setattr(a.q_norm, "variance_epsilon", 3.0), "epsilon|does not compute"),
}


@pytest.mark.parametrize(("change", "reasons"), CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("patch_first", [True, False])
def test_a_changed_norm_is_unfused_and_right(change, reasons, patch_first, rotations):
    stock, model = pair()
    change(attention(stock))
    for step in (patch, lambda m: change(attention(m)))[:: 1 if patch_first else -1]:
        step(model)
    assert_same(model, stock, rotations, [UNFUSED, FUSED])
    states = norm_states(model)
    assert states and all(any(r in state for r in reasons.split("|")) for state in states)


def test_a_norm_is_fused_again_once_its_hook_is_gone(rotations):
    stock, model = pair()
    with attention(model).q_norm.register_forward_hook(lambda *_: None):
        patch(model)
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert_same(model, stock, rotations, [UNFUSED] * 2)
    assert_same(model, stock, rotations, [FUSED] * 2)


def test_a_fused_norm_still_works_on_its_own():
    (stock, model), x = pair(), torch.randn(3, 32)
    assert torch.equal(attention(patch(model)).q_norm(x), attention(stock).q_norm(x))


@pytest.mark.parametrize("patch_first", [True, False])
def test_offloaded_norms(patch_first, rotations):
    accelerate = pytest.importorskip("accelerate")
    stock, model = pair()
    for step in (patch, lambda m: accelerate.cpu_offload(m, "cpu"))[:: 1 if patch_first else -1]:
        step(model)
    assert_same(model, stock, rotations, [UNFUSED] * 2)
    assert all("offloading" in state for state in norm_states(model))
    assert_same(unpatch(model), stock, rotations, [])


@pytest.mark.parametrize(("saved", "expected"), [(None, FUSED), (["q_norm"], UNFUSED)])
def test_an_adapter_added_after_the_patch(saved, expected, rotations):
    peft = pytest.importorskip("peft")
    options = {"target_modules": ["q_proj"], "modules_to_save": saved, "init_lora_weights": False}
    stock, model = pair()
    adapted = []
    for each in (stock, patch(model)):
        torch.manual_seed(0)
        adapted.append(peft.get_peft_model(each, peft.LoraConfig(**options)))
    rotations.clear()
    tiny.assert_close(*(tiny.gradients(each, tiny.batch(side="right")) for each in adapted))
    assert rotations == [expected] * 2


def own_attention(between):
    """An attention whose own code does `between` to its normed q."""
    base = type(attention(tiny.build("qwen3")))

    class Attention(base):
        def split(self, x):
            return x.unflatten(-1, (-1, self.head_dim))

        def normed_q(self, x):
            return self.q_norm(self.split(self.q_proj(x)))

        def forward(self, hidden_states, position_embeddings, **kwargs):
            q, extra = between(self, self.normed_q(hidden_states))
            k = self.k_norm(self.split(self.k_proj(hidden_states)))
            q, k = transformers.models.qwen3.modeling_qwen3.apply_rotary_pos_emb(
                q.transpose(1, 2), k.transpose(1, 2), *position_embeddings
            )
            q = (q * k.repeat(1, 2, 1, 1)).cumsum(2).transpose(1, 2) + extra
            return self.o_proj(q.flatten(2)), None

    return Attention


def shuffled(self, q):
    return q.unflatten(-1, (2, -1)).transpose(-1, -2).flatten(-2), 0


BETWEEN = {
    "nothing": lambda self, q: (q.to(self.q_norm.weight.dtype).contiguous(), 0),
    "a factor": lambda self, q: (q * 1.1, 0),
    "dropout": lambda self, q: (nn.functional.dropout(q, 0.5, self.training), 0),
    "no gradient": lambda self, q: (q.detach(), 0),
    "another use": lambda self, q: (q, q.sin()),
    "a shuffle": shuffled,
    "another tensor": lambda self, q: (q, self.k_norm(torch.ones(q.shape))),
}


@pytest.mark.parametrize("between", BETWEEN)
def test_only_a_norm_that_leads_straight_to_the_rotation_is_fused(between, rotations):
    (stock, model), is_fused = pair(), between == "nothing"
    attention(stock).__class__ = attention(model).__class__ = own_attention(BETWEEN[between])
    assert [state == "fused" for state in norm_states(patch(model))] == [is_fused] * 2
    assert_same(model, stock, rotations, [FUSED if is_fused else UNFUSED, FUSED])


@pytest.mark.parametrize(
    "wrong",
    [None, {"eps": 1e-3}, {"after_rotation": True}, {"weight_offset": 1.0}, {"norm": "layer"}],
    ids=str,
)
def test_a_norm_that_the_plugin_leaves_out_or_gets_wrong(wrong, rotations, monkeypatch):
    (stock, model), described = pair(), Model.attention

    def attention(self, layer):
        if wrong is None:
            raise ConfigError("its plugin does not describe it")
        return dataclasses.replace(described(self, layer), **wrong)

    monkeypatch.setattr(Model, "attention", attention)
    assert [state.startswith("not fused") for state in norm_states(patch(model))] == [True] * 2
    assert_same(model, stock, rotations, [UNFUSED] * 2)


def test_an_attention_whose_forward_is_replaced_later(rotations, monkeypatch):
    stock, model = pair()
    patch(model)
    own = own_attention(lambda self, q: (q + 1, 0))
    for name in ("forward", "split", "normed_q"):
        monkeypatch.setattr(type(attention(model)), name, vars(own)[name], raising=False)
    for each in (model, copy.deepcopy(model)):
        assert_same(each, stock, rotations, [UNFUSED] * 2)
        assert all("forward has been replaced" in state for state in norm_states(each))


def test_an_attention_that_changes_its_ways_is_right_or_stopped(rotations):
    stock, model = pair("cohere-norm")
    attention(stock).use_qk_norm = attention(patch(model)).use_qk_norm = False
    assert_same(model, stock, rotations, [UNFUSED, FUSED])
    model = patch(tiny.build("llama4"))
    attention(model).use_rope = False
    with pytest.raises(RopeError, match="fuse_norms=False"):
        tiny.logits(model, tiny.batch())


def test_an_attention_function_gets_what_passes_for_its_module():
    model, seen = patch(tiny.build("qwen3")), {}

    def attend(module, *args, **kwargs):
        seen[module], module.was_seen = isinstance(module, nn.Module), True
        return sdpa_attention_forward(module, *args, **kwargs)

    transformers.AttentionInterface.register("watched", attend)
    model.config._attn_implementation = "watched"
    tiny.logits(model, tiny.batch())
    assert seen[attention(model)] and attention(model).was_seen


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_fuses_its_own_weights(duplicate, rotations):
    stock, model = pair()
    twin = duplicate(patch(model))
    attention(unpatch(model)).q_norm.weight.data.zero_()
    assert_same(twin, stock, rotations, [FUSED] * 2)


def test_threads_share_a_fused_model():
    (stock, model), inputs = pair(), tiny.batch()
    patch(model)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: tiny.logits(model, inputs), range(12)))
    tiny.assert_close(results, [tiny.logits(stock, inputs)] * 12)


def test_deleting_a_fused_model_frees_its_weights():
    gc.disable()
    try:
        model = patch(tiny.build("qwen3"))
        tiny.logits(model, tiny.batch())
        weight = weakref.ref(attention(model).q_proj.weight)
        del model
        assert weight() is None
    finally:
        gc.enable()


def test_training_saves_less_for_the_backward_pass():
    def saved_bytes(model):
        sizes = {}

        def note(x):
            sizes[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
            return x

        with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
            output = model(**tiny.batch(length=64), use_cache=False)
        return sum(sizes.values()) if output.logits.requires_grad else 0

    stock, model = (each.bfloat16() for each in pair())
    q_and_k = 2 * 64 * (4 + 2) * 32 * tiny.LAYERS
    # The stock norm keeps its input in float32 and its output in bfloat16. Ours keeps the input.
    assert saved_bytes(stock) - saved_bytes(patch(model)) >= 4 * q_and_k


@pytest.mark.slow
def test_compiled_code_fuses_too(fresh_compiler):
    (stock, model), inputs, counts = pair("olmo2"), tiny.batch(), []

    def backend(graph, example_inputs):
        counts.append(sum("rsqrt" in str(node.target) for node in graph.graph.nodes))
        return graph

    patch(model).compile(backend=backend, fullgraph=True)
    tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))
    assert counts == [2 * tiny.LAYERS + 1]  # Only the norms of the hidden states are left.
