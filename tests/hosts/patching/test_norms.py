"""A norm module is verified against its plugin's description by what it computes."""

import copy
import pickle

import pytest
import torch
from torch import nn

from ropecore import AttentionSpec
from ropecore_hosts.patching.norms import Norm, qk_norm, verified

HEADS, DIM = 3, 8


class Custom(nn.Module):
    def __init__(self, compute, **shapes):
        super().__init__()
        self.compute = compute
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))

    def forward(self, x):
        return self.compute(self, x)


def rms(x, eps=3e-5):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


def grouped(module, x):
    return rms(x.unflatten(-1, (HEADS, DIM))).flatten(-2) * module.w


def described(kind="rms", span=DIM, eps=3e-5, offset=0):
    options = {"eps": eps, "weight_offset": offset, "across_heads": span != DIM}
    return AttentionSpec(head_dim=DIM, softmax_scale=1.0, norm=kind, **options)


HEAD, ROW = (HEADS, DIM), (HEADS * DIM,)
KNOWN = {
    "rms": (nn.RMSNorm(DIM, 1e-6), HEAD, ("rms", DIM, 1e-6, "weight", None, 0)),
    "default eps": (nn.RMSNorm(DIM), HEAD, ("rms", DIM, 2.0**-23, "weight", None, 0)),
    "no affine": (nn.RMSNorm(DIM, 1e-5, False), HEAD, ("rms", DIM, 1e-5, None, None, 0)),
    "across": (nn.RMSNorm(ROW, 1e-6), ROW, ("rms", 24, 1e-6, "weight", None, 0)),
    "layer": (nn.LayerNorm(DIM), HEAD, ("layer", DIM, 1e-5, "weight", "bias", 0)),
    "no bias": (nn.LayerNorm(DIM, bias=False), HEAD, ("layer", DIM, 1e-5, "weight", None, 0)),
    "bare layer": (nn.LayerNorm(DIM, 1e-12, False), HEAD, ("layer", DIM, 1e-12, None, None, 0)),
    "two dims": (nn.LayerNorm(HEAD), HEAD, ("layer", 24, 1e-5, "weight", "bias", 0)),
    "on meta": (nn.RMSNorm(DIM, 1e-6, device="meta"), HEAD, ("rms", DIM, 1e-6, "weight", None, 0)),
    "offset": (
        Custom(lambda m, x: rms(x) * (1 + m.w), w=DIM),
        HEAD,
        ("rms", DIM, 3e-5, "w", None, 1),
    ),
    "bias first": (
        Custom(lambda m, x: rms(x) * m.w + m.b, b=HEAD, w=HEAD),
        HEAD,
        ("rms", DIM, 3e-5, "w", "b", 0),
    ),
    "grouped": (Custom(grouped, w=ROW), ROW, ("rms", DIM, 3e-5, "w", None, 0)),
}
UNKNOWN = {
    "identity": nn.Identity(),
    "linear": nn.Linear(DIM, DIM),
    "wrapper": nn.Sequential(nn.RMSNorm(DIM)),
    "unit length": Custom(lambda m, x: nn.functional.normalize(x, dim=-1)),
    "eps outside": Custom(lambda m, x: x / (x.square().mean(-1, keepdim=True).sqrt() + 1e-6)),
    "clamped": Custom(lambda m, x: x * x.square().mean(-1, keepdim=True).clamp(1e-6).rsqrt()),
    "scaled": Custom(lambda m, x: rms(x) * 1.001),
    "squared weight": Custom(lambda m, x: rms(x) * m.w**2, w=DIM),
    "detached": Custom(lambda m, x: x * (x.detach().square().mean(-1, True) + 1e-6).rsqrt()),
    "noisy in training": Custom(lambda m, x: rms(x) * (1.1 if m.training else 1)),
    "eps of the dtype": Custom(lambda m, x: rms(x, torch.finfo(x.dtype).eps)),
    "raises": Custom(lambda m, x: 1 / 0),
}


@pytest.mark.parametrize(("module", "shape", "expected"), KNOWN.values(), ids=KNOWN)
def test_known_norms(module, shape, expected):
    kind, span, eps, _, _, offset = expected
    random_state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        norm = verified(module, shape, described(kind, span, eps, offset))
    assert isinstance(norm, Norm), norm
    assert (norm.kind, norm.span, norm.eps, norm.weight, norm.bias, norm.weight_offset) == expected
    assert norm.obstacle(module) is None
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("module", UNKNOWN.values(), ids=UNKNOWN)
def test_anything_else_gives_a_reason(module):
    for eps in (3e-5, 1e-6, 2.0**-23):
        assert isinstance(verified(module, HEAD, described(eps=eps)), str)


@pytest.mark.parametrize(
    "wrong", [{"kind": "layer"}, {"kind": None}, {"eps": 1e-5}, {"offset": 1}], ids=str
)
def test_a_wrong_description_gives_a_reason(wrong):
    module = nn.RMSNorm(DIM, 3e-5)
    assert isinstance(verified(module, HEAD, described()), Norm)
    assert "plugin describes" in verified(module, HEAD, described(**wrong))


def test_the_option_holds_the_present_weights():
    q_module, k_module = nn.RMSNorm(HEADS * DIM), nn.RMSNorm(DIM)
    step = described(span=HEADS * DIM, eps=2.0**-23)
    q_norm, k_norm = verified(q_module, ROW, step), verified(k_module, (DIM,), step)
    k_module.weight = nn.Parameter(torch.ones(DIM))
    option = qk_norm(torch.ones(HEAD).double(), q_norm, q_module, k_norm, k_module)
    assert option.q_weight is q_module.weight and option.k_weight is k_module.weight
    assert option.across_heads and option.eps == 2.0**-52


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.register_forward_hook(print), "hooks"),
        (lambda m: m.register_forward_pre_hook(print), "hooks"),
        (lambda m: m.register_full_backward_hook(print), "hooks"),
        (lambda m: setattr(m, "forward", print), "forward has been replaced"),
        (lambda m: setattr(m, "eps", 0.1), "eps has changed"),
        (lambda m: setattr(m, "bias", nn.Parameter(torch.ones(DIM))), "bias has changed"),
        (lambda m: nn.utils.parametrize.register_parametrization(m, "weight", nn.Tanh()), "wrap"),
    ],
)
def test_later_changes_are_obstacles(change, reason):
    module = nn.LayerNorm(DIM, bias=False)
    norm = pickle.loads(pickle.dumps(verified(module, HEAD, described("layer", eps=1e-5))))
    assert norm.obstacle(module) is None
    change(module)
    assert reason in norm.obstacle(module)


def test_a_forward_replaced_on_the_class_is_an_obstacle_for_copies_too(monkeypatch):
    module = nn.RMSNorm(DIM)
    norm = verified(module, HEAD, described(eps=2.0**-23))
    monkeypatch.setattr(nn.RMSNorm, "forward", lambda self, x: x)
    assert norm.obstacle(module) and copy.deepcopy(norm).obstacle(module)
