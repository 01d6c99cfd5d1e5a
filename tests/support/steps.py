"""The step before attention of a tower's or a diffusion model's own attention module."""

import re

import torch
from torch.func import functional_call

from ropecore import AttentionSpec
from ropecore_tools.kit.answers import answers
from ropecore_tools.kit.reference import Reference
from ropecore_tools.kit.rotation import Rotation
from ropecore_tools.kit.step import Step, expect_steps

_NORM = r"norm_{0}|(img_attn_)?{0}(uery|ey)?_(rms_)?norm"
TEXT_NORM = re.compile(r"norm_added_([qk])|txt_attn_([qk])_norm|([qk])_rms_norm_t")


def norm_of(attention, side):
    norms = (x for name, x in attention.named_children() if re.fullmatch(_NORM.format(side), name))
    return next((x for x in norms if not isinstance(x, torch.nn.Identity)), None)


def stated(attention, head_dim, scale):
    """From the module's norms, for any size at no cost. `assert_measured` runs a tiny one."""
    q, k, v = (norm_of(attention, side) for side in "qkv")
    step = {"head_dim": head_dim, "softmax_scale": scale, "v_norm_eps": v and _eps(v)}
    if q is None:
        return AttentionSpec(**step)
    shapes = {
        f"{side}_{'bias' if name == 'bias' else 'weight'}": tuple(x.shape)
        for side, norm in (("q", q), ("k", k))
        for name, x in norm.named_parameters()
    }
    (width,) = shapes.get("q_weight", (head_dim,))
    zeros = {name: torch.zeros(x.shape) for name, x in q.named_parameters()}
    offset = functional_call(q, zeros, torch.full((1, width), 1e4))[0, 0] if zeros else 0
    return AttentionSpec(
        **step,
        norm="layer" if "Layer" in type(q).__name__ else "rms",
        eps=_eps(q),
        weight_offset=round(float(offset)),
        across_heads=width > head_dim,
        shapes=shapes,
    )


def assert_measured(model, layer, probe):
    """The model's step is the one that the kit measures by running the module."""
    step = model.attention(layer)
    scale = step.rotary.spec.scale
    reference = Reference(
        Rotation(step.head_dim, [1.0] * (step.head_dim // 2), scale=scale), attention=probe
    )
    found = answers(reference, 0)["attention"]
    assert found and "inexpressible" not in found, found
    expect_steps(model, {layer: Step(**found)})


def _eps(norm):
    eps = getattr(norm, "variance_epsilon", None) or norm.eps
    return torch.finfo(torch.float32).eps if eps is None else eps
