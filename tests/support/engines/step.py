"""Measures an engine's step before attention: its norms, its clip and its softmax scale.

Each norm is run alone, to find its numbers. The attention's own `forward` is then run up to its
kernel, which shows the order, and that nothing else happens. A `forward` that needs a GPU, as
every latent attention's does, is not run: its norms are taken to come before the rotation.
"""

import contextlib
import inspect
import re
from dataclasses import replace
from functools import partial
from unittest import mock

import torch
from torch import nn

from ropecore import AttentionSpec

_KERNELS = {"Attention", "MLAAttention", "RadixAttention"}
_NO_SOFTMAX = re.compile("Linear|Lightning|Delta|KDA|JetBlock")
_NORMS = {
    "q": re.compile("(q|query|qk)_?(layer)?_?norm"),
    "k": re.compile("(k|key|qk)_?(layer)?_?norm"),
    "v": re.compile("(v|kv|kv_a)_(layer)?norm"),
}
_POSITIONS = torch.tensor([0, 1, 3, 7, 20])
# One for each token: the small ones show the eps, and the large one a clip.
_SIZES = torch.tensor([1.0, 3e-3, 1e-3, 30.0, 0.5])[:, None]
_BATCH = mock.MagicMock()
_BATCH.forward_mode.is_target_verify.return_value = False


class Inexpressible(Exception):
    """An `AttentionSpec` cannot say what this attention does."""


class _Reached(BaseException):
    """The kernel was called."""


def is_kernel(module):
    return any(base.__name__ in _KERNELS for base in type(module).__mro__)


def measure_step(attention, seen):
    """The step, or why it cannot be expressed. None: no softmax."""
    if _NO_SOFTMAX.search(type(attention).__name__):
        return None
    parts = [each for path, each in attention.named_modules() if "index" not in path]
    kernel = next(filter(is_kernel, parts), None)
    scale = _first(kernel, "scale", "scaling") or _first(
        attention, "scaling", "scale", "softmax_scale"
    )
    size = seen.whole_head or seen.head_dim if seen else _head_size(attention, kernel)
    norms = {
        side: each
        for side, pattern in _NORMS.items()
        for name, each in attention.named_children()
        if pattern.fullmatch(name) and not isinstance(each, nn.Identity)
    }
    is_latent = any(re.match("kv_(a_)?(layer)?norm", name) for name in attention._modules)
    step = AttentionSpec(head_dim=size, softmax_scale=scale)
    try:
        if is_latent:
            return _with_norms(step, {"v": norms["v"]})
        is_cross = "Cross" in type(attention).__name__  # Its keys have positions of their own.
        if is_cross or not (run := _run(attention, size, norms)):
            return _with_norms(step, norms)
        return _fitted(step, norms, seen, *run)
    except Inexpressible as reason:
        return str(reason)


def _first(module, *names):
    values = (vars(module).get(name) for name in names) if module is not None else ()
    return next((value for value in values if isinstance(value, int | float)), None)


def _head_size(attention, kernel):
    return _first(attention, "qk_rope_head_dim", "head_dim") or _first(kernel, "head_size")


def _plain(module):
    return getattr(module, "forward_native", module.forward)


def _with_norms(step, norms):
    if "v" in norms:
        v = _measure_norm(norms["v"], step.head_dim)
        if v["norm"] != "rms" or v["weight_offset"]:
            raise Inexpressible("The norm on v is not a plain RMS norm.")
        step = replace(step, v_norm_eps=v["eps"])
    if not (sides := [side for side in "qk" if side in norms]):
        return step
    found = [_measure_norm(norms[side], step.head_dim) for side in sides]
    if found[0] != found[-1]:
        raise Inexpressible("q and k have different norms.")
    shapes = {
        f"{side}_{name}": tuple(value.shape)
        for side in sides
        for name, value in norms[side].named_parameters()
    }
    across = any(len(shape) == 1 and shape[0] > step.head_dim for shape in shapes.values())
    across = across and not hasattr(norms[sides[0]], "n_groups")
    only = sides[0] if len(sides) == 1 else None
    return replace(step, **found[0], shapes=shapes, across_heads=across, only=only)


@torch.no_grad()
def _measure_norm(norm, size):
    """With weights of 1, a norm turns ±x into ±(1 + offset) x / sqrt(x² + eps)."""
    parameters = dict(norm.float().named_parameters())
    if parameters.keys() - {"weight", "bias"}:
        raise Inexpressible(f"{type(norm).__name__} has {', '.join(parameters)}.")
    shape = parameters["weight"].shape if parameters else (size,)
    for name, value in parameters.items():
        _load(value, torch.full_like(value, name == "weight"))
    signs = torch.tensor([1.0, -1.0]).repeat(shape[-1] // 2).expand(shape)
    rows = torch.stack([1e4 * signs, 1e-6 * signs, torch.ones(shape)])
    large, small, level = _plain(norm)(rows).flatten(1)[:, 0].tolist()
    eps = 1e-12 * ((large / small) ** 2 - 1)
    return {
        "norm": "rms" if level else "layer",
        "eps": float(f"{eps:.4g}"),
        "weight_offset": round(large - 1, 4),
    }


@torch.no_grad()
def _run(attention, size, norms):
    """What reaches the kernel when each head's projection is `x`, and the norms that took part."""
    x = torch.randn(len(_POSITIONS), size, generator=torch.Generator().manual_seed(0)) * _SIZES
    called = []

    def reach(kernel, q, k, v, *args, positions=None, **kwargs):
        if positions is not None and (rope := getattr(kernel, "rotary_emb", None)) is not None:
            q, k = _plain(rope)(positions, q, k)  # SGLang may leave the rotation to this layer.
        raise _Reached(q, k, v)

    def project(layer, width, *args, **kwargs):
        out = x.repeat(1, -(-width // size))[:, :width].clone()
        return out if isinstance(layer, nn.Linear) else (out, None)

    def native(module, plain, *args, **kwargs):
        called.append(module)
        return plain(*args, **kwargs)

    for norm in norms.values():  # With equal weights, the order would not show.
        for name, value in norm.named_parameters():
            _load(value, _weights(value.numel(), size).view_as(value) * (name == "weight"))
    for value in attention.parameters(recurse=False):  # Learned scales start out as no scale.
        value.fill_(0.5)
    with contextlib.ExitStack() as stack:
        for module in [*attention.float().children(), *filter(is_kernel, attention.modules())]:
            width = _first(module, "output_size_per_partition", "output_size", "out_features")
            if is_kernel(module):
                forward = partial(reach, module)
            elif width:
                forward = partial(project, module, width)
            elif module in norms.values() or hasattr(module, "forward_native"):
                forward = partial(native, module, _plain(module))
            else:
                continue
            patched = mock.patch.dict(vars(module), forward=forward, forward_native=forward)
            stack.enter_context(patched)
        try:
            forward = getattr(attention, "forward_with_positions", attention.forward)
            forward(**_arguments(attention, forward))
        except _Reached as reached:
            return x, reached.args, called
        except Exception:
            return None


def _load(parameter, stored):
    """As from a checkpoint: an engine may add the offset while it loads."""
    getattr(parameter, "weight_loader", torch.Tensor.copy_)(parameter, stored)


def _weights(count, size):
    return torch.linspace(0.5, 1.5, size).repeat(-(-count // size))[:count]


def _arguments(attention, forward):
    width = _first(attention, "hidden_size") or 128
    given = {"positions": _POSITIONS, "hidden_states": torch.ones(len(_POSITIONS), width)}
    given |= {"position_ids": _POSITIONS, "x": given["hidden_states"], "loop_idx": 0}
    return {
        name: given.get(name, _BATCH)
        for name, each in inspect.signature(forward).parameters.items()
        if each.default is each.empty and each.kind == each.POSITIONAL_OR_KEYWORD
    }


def _fitted(step, norms, seen, x, reached, called):
    """The step that gives what reached the kernel. A constant factor on q or k joins the scale."""
    step = _with_norms(step, {side: norm for side, norm in norms.items() if norm in called})
    if reached[1] is None:  # It reads another layer's keys and values.
        reached = reached[0], _expected(step, seen, x, "k"), x
    q, k, v = (each.reshape(len(x), -1)[:, : step.head_dim].float() for each in reached)
    width = min(v.shape[1], 8)
    bound = v.abs().max().item()
    may_clip = step.v_norm_eps is None and bound < x.abs().max() / 4
    if may_clip and torch.allclose(v[:, :width], x[:, :width].clamp(-bound, bound)):
        step = replace(step, clip=float(f"{bound:.6g}"))
    x = x.clamp(-step.clip, step.clip) if step.clip else x
    wanted_v = x if step.v_norm_eps is None else _rms(x, step.v_norm_eps)
    if step.v_norm_eps is not None and list(norms["v"].parameters()):
        wanted_v = wanted_v * _weights(step.head_dim, step.head_dim)
    if not torch.allclose(v[:, :width], wanted_v[:, :width], rtol=1e-3):
        raise Inexpressible("v is changed on its way to the kernel.")
    # A norm with no weights fits in either order. The calls then tell.
    is_last = bool(called) and called[-1] in (norms.get("q"), norms.get("k"))
    is_last = is_last and any("Rotary" in type(each).__name__ for each in called)
    for after in (is_last, not is_last):
        trial = replace(step, after_rotation=after and bool(step.norm))
        factors = [
            _factor(q, _expected(trial, seen, x, "q")),
            _factor(k, _expected(trial, seen, x, "k")),
        ]
        if all(factors):
            factor = round(factors[0] * factors[1], 5)
            return replace(trial, softmax_scale=step.softmax_scale * factor)
    raise Inexpressible("More than a norm and a rotation lies before the kernel.")


def _rms(x, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


def _expected(step, seen, x, side):
    def norm(x):
        if not step.norm or step.only not in (None, side):
            return x
        centred = x - x.mean(-1, keepdim=True) if step.norm == "layer" else x
        weights = _weights(step.head_dim, step.head_dim) if f"{side}_weight" in step.shapes else 1
        return _rms(centred, step.eps) * (weights + step.weight_offset)

    def rotate(x):
        return (
            (seen.as_loaded or seen.rotate)(_POSITIONS.expand(seen.num_axes, -1), x) if seen else x
        )

    return norm(rotate(x)) if step.after_rotation else rotate(norm(x))


def _factor(got, wanted):
    factor = (got[0] @ wanted[0] / wanted[0].square().sum()).item()
    error = (got - factor * wanted).norm(dim=1) / wanted.norm(dim=1)
    return factor if error.max() < 1e-3 else None
