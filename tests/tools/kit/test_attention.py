"""The recorder finds the step that a module was built with, and the checks catch any other."""

import itertools
from dataclasses import dataclass, replace

import pytest
import torch
from support.differential import needs_transformers
from torch import nn
from torch.nn import functional

from ropecore import Attention, ConfigError, TextModel, registry
from ropecore.plugin_system import resolver
from ropecore.testing import (
    Axial,
    Reference,
    Rotation,
    check_plugin,
    from_transformers,
    measured_attention,
    record,
    write_vectors,
)
from ropecore_tools.kit.answers import answers

HEADS, KV_HEADS, SIZE, TOKENS = 4, 2, 8, 3
INV_FREQ = 700.0 ** -(torch.arange(0, SIZE, 2) / SIZE)


@dataclass(frozen=True)
class Design:
    kind: str | None = "rms"
    eps: float = 1e-5
    offset: float = 0.0
    across: bool = False
    after: bool = False
    weights: str | None = "shared"
    bias: bool = False
    sides: str = "qk"
    clip: float | None = None
    v_norm: bool = False
    scale: float = 0.3
    rope_scale: float = 1.0
    eager: bool = False
    quirk: object = lambda q, k, v: (q, k, v)


class Layer(nn.Module):
    """One fused projection, with norms that are no modules."""

    def __init__(self, design):
        super().__init__()
        self.design, self.qkv = design, nn.Linear(16, (HEADS + 2 * KV_HEADS) * SIZE)
        for side, heads in zip("qk", (HEADS, KV_HEADS), strict=True):
            shape = (SIZE,) if design.weights == "shared" else (heads, SIZE)
            for role in "w" * bool(design.weights) + "b" * design.bias:
                self.register_parameter(side + role, nn.Parameter(torch.full(shape, 7.0)))

    def norm(self, side, x):
        design = self.design
        if not design.kind or side not in design.sides:
            return x
        dims = (-2, -1) if design.across else -1
        x = x - x.mean(dims, keepdim=True) * (design.kind == "layer")
        x = x / (x.square().mean(dims, keepdim=True) + design.eps).sqrt()
        x = x * (getattr(self, side + "w") + design.offset) if design.weights else x
        return x + getattr(self, side + "b") if design.bias else x

    def rotate(self, x):
        angles = torch.arange(TOKENS)[:, None, None] * INV_FREQ
        (a, b), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1) * self.design.rope_scale

    @torch.no_grad()
    def forward(self, hidden):
        design, qkv = self.design, self.qkv(hidden).view(TOKENS, -1, SIZE)
        qkv = qkv.clamp_(-design.clip, design.clip) if design.clip else qkv
        q, k, v = qkv.split([HEADS, KV_HEADS, KV_HEADS], dim=1)
        q, k = (
            self.norm(side, self.rotate(x)) if design.after else self.rotate(self.norm(side, x))
            for side, x in (("q", q), ("k", k))
        )
        v = functional.rms_norm(v, [SIZE], eps=design.eps) if design.v_norm else v
        q, k, v = (
            x.repeat_interleave(HEADS // x.shape[1], 1).transpose(0, 1)[None]
            for x in design.quirk(q, k, v)
        )
        if not design.eager:
            return functional.scaled_dot_product_attention(q, k, v, scale=design.scale)
        scores = 30 * torch.tanh(q @ k.mT * design.scale / 30)
        return (scores - scores.amax(-1, keepdim=True)).softmax(-1) @ v


def reference_of(design, layers=1):
    rotation = Rotation(SIZE, INV_FREQ, scale=design.rope_scale)
    step = measured_attention(Layer(design), torch.zeros(1, TOKENS, 16))
    return Reference([rotation] * layers, attention=step)


def in_halves(x):
    return functional.rms_norm(x.unflatten(-1, (2, -1)), [SIZE // 2], eps=1e-5).flatten(-2)


def step_of(**design):
    return answers(reference_of(Design(**design)), 0)["attention"][0]


@pytest.mark.parametrize(
    ("kind", "across", "after"), list(itertools.product(("rms", "layer"), *[(False, True)] * 2))
)
@pytest.mark.parametrize(("offset", "eps", "bias"), [(0.0, 1e-12, True), (1.0, 0.3, False)])
def test_each_norm_is_found(kind, across, after, offset, eps, bias):
    weights = "per_head" if across or bias else "shared"
    options = {"eps": eps, "bias": bias, "weights": weights, "rope_scale": 1.25, "eager": after}
    found = step_of(kind=kind, across=across, after=after, offset=offset, **options)
    shapes = {"q": [HEADS, SIZE], "k": [KV_HEADS, SIZE]} if weights != "shared" else {}
    roles = ["weight", "bias"][: 1 + bias]
    assert found.pop("shapes") == {f"{s}_{r}": shapes.get(s, [SIZE]) for s in "qk" for r in roles}
    assert found.pop("weight_offset", 0) == offset
    want = {"norm": kind, "eps": eps, "across_heads": across, "after_rotation": after}
    assert found == want | {"softmax_scale": pytest.approx(0.3, rel=1e-5)}


@pytest.mark.parametrize(
    ("design", "facts"),
    [
        ({"sides": "k"}, {"only": "k", "shapes": {"k_weight": [SIZE]}}),
        ({"kind": None, "clip": 0.5}, {"clip": 0.5, "norm": None}),
        ({"clip": 8.0}, {"clip": 8.0, "eps": 1e-5}),
        ({"v_norm": True}, {"v_norm_eps": 1e-5}),
        ({"quirk": lambda q, k, v: (q * 2, k * 4, v)}, {"softmax_scale": pytest.approx(2.4)}),
        # Without weights, only a scaled rotation or a mean shows the order.
        ({"weights": None, "after": True}, {"after_rotation": None, "shapes": None}),
        ({"weights": None, "after": True, "rope_scale": 2}, {"after_rotation": True, "eps": 1e-5}),
        ({"weights": None, "rope_scale": 2}, {"after_rotation": False}),
        ({"weights": None, "after": True, "kind": "layer"}, {"after_rotation": True}),
    ],
)
def test_the_other_facts_are_found(design, facts):
    found = step_of(**design)
    assert {name: found.get(name) for name in facts} == facts


@pytest.mark.parametrize(
    ("quirk", "reason"),
    [
        (lambda q, k, v: (q, k, v * 0.7), "v is scaled"),
        (lambda q, k, v: (q.clamp(-9, 9), k, v), "qw do not act on q"),
        (lambda q, k, v: (q, k * torch.tensor([[1.0], [2.0]]), v), "k goes through more"),
        (lambda q, k, v: (q, k, v.tanh()), "v goes through more"),
        (lambda q, k, v: (q, k, (v + v.roll(1, 0)) / 2), "v of one token depends on other"),
        (lambda q, k, v: (q, k, v.roll(1, 0)), "v of one token depends on other"),
        (lambda q, k, v: (q, k, in_halves(v)), "the norm of v spans less than a head"),
    ],
)
def test_what_no_step_expresses_is_never_approximated(quirk, reason):
    assert reason in step_of(quirk=quirk)["inexpressible"]


@pytest.mark.parametrize("rope_scale", [1.0, 1.25])
def test_the_scale_of_an_axial_rotation_stays_out_of_the_softmax_scale(rope_scale):
    module = Layer(Design(rope_scale=rope_scale))
    step = measured_attention(module, torch.zeros(1, TOKENS, 16))
    reference = Reference(Axial(module.rotate, SIZE), attention=step, inputs=[{}])
    found = answers(reference, 1)["attention"]
    assert (found["softmax_scale"], found["eps"]) == (pytest.approx(0.3), 1e-5)


def test_a_norm_of_half_a_head_is_no_qk_norm():
    found = step_of(kind=None, quirk=lambda q, k, v: (in_halves(q), in_halves(k), v))
    assert found == {"inexpressible": "the norm of q spans less than a head"}


def test_a_reference_that_rotates_where_its_module_does_not_is_refused(monkeypatch):
    monkeypatch.setattr(Layer, "rotate", lambda self, x: x)
    with pytest.raises(ConfigError, match="its attention module does not rotate"):
        step_of()


def test_the_module_is_left_as_it_was():
    layer = Layer(Design())
    step = measured_attention(layer, torch.zeros(1, TOKENS, 16))
    answers(Reference(Rotation(SIZE, INV_FREQ), attention=step), 0)
    assert isinstance(layer.qw, nn.Parameter) and (layer.qw == 7).all() and torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("attention", "message"), [([None], "2 layers, but 1 steps"), (3, "has the attention 3")]
)
def test_a_misuse_is_explained(attention, message):
    with pytest.raises(ConfigError, match=message):
        answers(Reference([None, None], attention=attention), 0)


class Opaque(nn.Module):
    def __init__(self, project, attend):
        super().__init__()
        self.project, self.attend = project, attend

    def forward(self, x):
        return self.attend(*self.project(x)[None].chunk(3, -1))


def by_einsum(q, k, v):
    return torch.einsum("bhqk,bhkd->bhqd", torch.einsum("bhqd,bhkd->bhqk", q, k).softmax(-1), v)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ((nn.Linear(24, 24), by_einsum), "takes no softmax of a matmul"),
        ((nn.Conv1d(TOKENS, TOKENS, 1), functional.scaled_dot_product_attention), "no nn.Linear"),
    ],
)
def test_a_module_that_cannot_be_followed_is_refused_and_not_misrecorded(parts, message):
    step = measured_attention(Opaque(*parts), torch.zeros(1, TOKENS, 24))
    with pytest.raises(ConfigError, match=message):
        answers(Reference(Rotation(SIZE, INV_FREQ), attention=step), 0)


RIGHT = Attention(norm="rms", eps=1e-5, weight_offset=1, scale=0.3)


def plugin(attention):
    return TextModel(head_dim=SIZE, layers=2, base=700.0, attention=attention)


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    def reference(config):
        if config.keys() - {"rms_norm_eps"}:
            raise ValueError("It takes only an eps.")
        return reference_of(Design(offset=1, eps=config.get("rms_norm_eps", 1e-5)), layers=2)

    registry.register(plugin(RIGHT), "normed")
    path = tmp_path_factory.mktemp("normed") / "vectors.json"
    write_vectors(path, record("normed", {}, reference, oracle="Layer"))
    registry.unregister("normed")
    return path


@pytest.fixture
def check(vectors, monkeypatch):
    def run(attention):
        monkeypatch.setattr(resolver, "registered", {})
        registry.register(
            attention if isinstance(attention, TextModel) else plugin(attention), "normed"
        )
        return {result.check: result for result in check_plugin("normed", vectors=vectors)}

    return run


def test_the_right_step_passes_with_its_keys_proven(check):
    results = check(RIGHT)
    assert {result.status for result in results.values()} == {"passed"}
    assert not [gap for gap in results["vectors"].gaps if "attention of" in gap or "eps" in gap]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"eps": 1e-6}, "eps is 1e-06, but the vectors have 1e-05"),
        ({"eps_key": None}, "for rms_norm_eps: the attention of layer 0: eps is 1e-05"),
        ({"after_rotation": True}, "after_rotation is True"),
        ({"weight_offset": 0}, "weight_offset is 0"),
        ({"scale": 0.3001}, "softmax_scale is 0.3001"),
        ({"norm": "layer"}, "norm is 'layer'"),
        ({"norm": None}, "norm is None"),
        ({"only": "q"}, "only is 'q'"),
        ({"bias": True}, "shapes is"),
        ({"v_norm": True}, "v_norm_eps is"),
    ],
)
def test_a_wrong_step_fails(mistake, message, check):
    assert message in check(replace(RIGHT, **mistake))["attention"].detail


@pytest.mark.parametrize(
    ("hooks", "gap"),
    [
        (TextModel(head_dim=SIZE, layers=2, base=700.0), "does not describe the attention"),
        (plugin("it is odd."), "refuses each step that the samples hold: it is odd."),
    ],
)
def test_a_step_that_is_not_given_is_a_gap_and_no_failure(hooks, gap, check):
    results = check(hooks)
    assert {result.status for result in results.values()} == {"passed"}
    assert gap in "\n".join(results["vectors"].gaps)


def test_a_step_that_must_be_refused_fails(check, tmp_path):
    reference = reference_of(Design(quirk=lambda q, k, v: (q, k, 2 * v)), layers=2)
    write_vectors(
        path := tmp_path / "v.json", record("normed", {}, lambda _: reference, oracle="x")
    )
    check(RIGHT)
    (result,) = (each for each in check_plugin("normed", vectors=path) if each.check == "attention")
    assert "it must be refused, since v is scaled" in result.detail


@needs_transformers
@pytest.mark.parametrize(
    ("config", "layer", "facts"),
    [
        ({"model_type": "gemma3_text", "query_pre_attn_scalar": 4}, 0, {"softmax_scale": 0.5}),
        ({"model_type": "gemma3_text"}, 0, {"weight_offset": 1, "after_rotation": False}),
        ({"model_type": "hunyuan_v1_dense", "head_dim": 8}, 0, {"after_rotation": True}),
        ({"model_type": "olmo", "clip_qkv": 0.5}, 0, {"clip": 0.5, "norm": None}),
        ({"model_type": "deepseek_v3"}, 0, {"v_norm_eps": 1e-6, "norm": None}),
        ({"model_type": "smollm3", "no_rope_layers": [1, 0]}, 1, {"head_dim": 8}),
        (
            {"model_type": "stablelm", "qk_layernorm": True},
            0,
            {"norm": "layer", "shapes": {"q_weight": [4, 8], "k_weight": [4, 8]}},
        ),
        ({"model_type": "olmoe", "clip_qkv": 8.0}, 0, {"softmax_scale": None}),  # It clips last.
    ],
)
def test_transformers_own_attentions(config, layer, facts):
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_key_value_heads": 4}
    reference = from_transformers(config | sizes | {"num_hidden_layers": 2})
    found = answers(reference, 0)["attention"][layer]
    assert {name: found.get(name) for name in facts} == facts
