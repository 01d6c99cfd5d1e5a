"""Inputs for the fused step, and the same steps in float64, sharing no code with the kernels."""

import torch

from ropecore import QKNorm

from . import float64
from .rotations import normal

# The shape of the weights and of the biases, and QKNorm's other fields.
NORMS = {
    "rms": ("D", None, {}),
    "offset-after": ("D", None, {"weight_offset": 1.0, "after_rotation": True}),
    "bare": (None, None, {"weight_offset": 1.0}),
    "across": ("H*D", None, {"across_heads": True}),
    "layer": ("H,D", "D", {"kind": "layer"}),
    "everything": ("D", "H*D", {"kind": "layer", "across_heads": True, "after_rotation": True}),
}


def make_norm(weight, bias, fields, head_dim, heads=(3, 2), dtype=torch.float32, device="cpu"):
    parameters = {}
    for side, count in zip("qk", heads, strict=True):
        shapes = {"D": [head_dim], "H,D": [count, head_dim], "H*D": [count * head_dim]}
        for name, shape in (("weight", weight), ("bias", bias)):
            if shape:
                seed = 100 + len(parameters)
                value = normal(*shapes[shape], dtype=dtype, device=device, seed=seed)
                parameters[f"{side}_{name}"] = value
    return QKNorm(eps=1e-3, **parameters, **fields)


def parameters_of(norm):
    return [field for field in norm if torch.is_tensor(field)]


def exact(spec, positions, q, k, norm):
    """Differentiable float64 results, on the CPU, for q and k `[*tokens, H, D]`."""

    def rotate(x):
        first, second = (torch.from_numpy(each) for each in float64.channels(spec))
        partner = torch.arange(spec.head_dim)
        partner[first], partner[second] = second, first
        is_first = torch.zeros(spec.head_dim, dtype=torch.float64).index_fill(0, first, 1)
        # What the first channels give to each channel, and what all others give.
        one, other = (
            float64.rotate(spec, positions, y.expand_as(x)) for y in (is_first, 1 - is_first)
        )
        return x * one.where(is_first > 0, other) + x[..., partner] * other.where(is_first > 0, one)

    def normalize(x, weight, bias):
        dims = (-2, -1) if norm.across_heads else -1
        if norm.kind == "layer":
            x = x - x.mean(dims, keepdim=True)
        x = x / (x.square().mean(dims, keepdim=True) + norm.eps).sqrt()
        if weight is not None:
            x = x * (weight.cpu().double().reshape(-1, spec.head_dim) + norm.weight_offset)
        return x if bias is None else x + bias.cpu().double().reshape(-1, spec.head_dim)

    def one_side(x, *parameters):
        x = x.cpu().double()
        if norm.after_rotation:
            return normalize(rotate(x), *parameters)
        return rotate(normalize(x, *parameters))

    return one_side(q, norm.q_weight, norm.q_bias), one_side(k, norm.k_weight, norm.k_bias)


def assert_rounded_once(got, expected):
    """Within half a last place of its own dtype, plus what float32 arithmetic loses."""
    assert got.shape == expected.shape
    expected = expected.detach()
    slack = 4e-6 * max(expected.abs().max().item(), 1) if expected.numel() else 0
    rounding = torch.finfo(got.dtype).eps / 2
    torch.testing.assert_close(got.detach().cpu().double(), expected, rtol=rounding, atol=slack)


def as_stored(x, dtype, scale=1.0):
    """What a cache of this dtype must hold for x, by torch's own conversion."""
    if dtype == x.dtype:
        return x
    scale = torch.as_tensor(scale, dtype=torch.float32).cpu().reshape(-1, 1)
    largest = torch.finfo(dtype).max
    return (x.cpu().float() / scale).clamp(-largest, largest).to(dtype).to(x.device)
