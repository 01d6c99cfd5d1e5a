"""Every step in plain torch: the fast kernels' reference, and the kernel for other devices."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ropecore.kernels.angles import CosSin, cos_sin_by_length, pair_cos_sin
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import Geometry, View
from ropecore.kernels.norm import exact_dtype, norm_and_turn, norm_and_turn_gradients
from ropecore.kernels.operands import Norm, Operands
from ropecore.kernels.values import check_values
from ropecore.spec import RotarySpec


def prepare(spec: RotarySpec, geometry: Geometry) -> Launch:
    def launch(operands: Sequence[Any], words: bytes) -> None:
        given = Operands(*operands)
        if geometry.device.type == "meta":
            return
        check_values(given)
        views = geometry.resized(words).views
        if geometry.in_place:
            given = given._replace(q_out=given.q, k_out=given.k)
        with torch.inference_mode():  # Like the other kernels, it may write inference tensors.
            _run(spec, geometry, Operands._make(map(_viewed, given, views)))

    return launch


def turn(spec: RotarySpec, cos_sin: CosSin, x: Tensor, transpose: bool) -> Tensor:
    """Rotate x, `[*tokens, H, D]`, in the dtype of `cos_sin`, and round to its own."""
    cos_1, sin_1, cos_2, sin_2 = (each.unsqueeze(-2) for each in cos_sin)
    into_1, into_2 = (sin_2, -sin_1) if transpose else (-sin_1, sin_2)
    start, stop = spec.offset, spec.offset + spec.rotary_dim
    x_1, x_2 = split_pairs(spec, x[..., start:stop].to(cos_1.dtype))
    y = join_pairs(spec, x_1 * cos_1 + x_2 * into_1, x_2 * cos_2 + x_1 * into_2).to(x.dtype)
    return y if spec.rotary_dim == spec.head_dim else x.slice_scatter(y, -1, start, stop)


def split_pairs(spec: RotarySpec, rotated: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the second channel of each pair."""
    blocks, gap = _blocks(spec)
    first, second = rotated.unflatten(-1, (blocks, 2, gap)).unbind(-2)
    return first.flatten(-2), second.flatten(-2)


def join_pairs(spec: RotarySpec, first: Tensor, second: Tensor) -> Tensor:
    return torch.stack([x.unflatten(-1, _blocks(spec)) for x in (first, second)], -2).flatten(-3)


def _blocks(spec: RotarySpec) -> tuple[int, int]:
    """Adjacent pairs are half pairs in blocks of one."""
    pairs = len(spec.inv_freq)
    blocks = pairs if spec.pairing == "adjacent" else spec.blocks
    return blocks, pairs // blocks


def _viewed(x: Any, view: View | None) -> Any:
    if view is None:
        return None
    return x if view.dtype is None else x.as_strided(view.shape, view.strides)


def _run(spec: RotarySpec, geometry: Geometry, x: Operands) -> None:
    since = None if x.old_positions is None else x.old_positions[..., 0]
    positions, dtype = x.positions[..., 0], exact_dtype(geometry.dtype)
    if x.lengths is None:
        cos_sin = pair_cos_sin(spec, positions, dtype, since)
    else:
        cos_sin = cos_sin_by_length(spec, positions, x.lengths[..., 0, 0], dtype)
    rotate, norm = partial(turn, spec, cos_sin), geometry.norm
    if since is not None and x.slots is not None:
        tokens, rows = _cache_rows(x.slots, x.k)
        own = CosSin(*(each.flatten(0, 1)[tokens] for each in cos_sin))
        x.k[rows] = turn(spec, own, x.k[rows], False)
        return

    results = {"v": x.v}
    for side in "qk":
        names = ("", "_out", "_weight", "_bias", "_grad", "_weight_grad", "_bias_grad")
        data, out, weight, bias, grad, *parameter_grads = (getattr(x, side + n) for n in names)
        if data is None:
            continue
        if norm is None or norm.only not in (None, side):
            results[side] = rotate(data, geometry.transpose)
        elif grad is None:
            results[side] = norm_and_turn(data, weight, bias, norm, rotate)
        else:
            results[side], *grads = norm_and_turn_gradients(data, grad, weight, bias, norm, rotate)
            for target, value in zip(parameter_grads, grads, strict=True):
                if target is not None:
                    target.copy_(value)
        if out is not None:
            out.copy_(_as_stored(results[side], out.dtype, x.q_scale))
    if x.v_norm_eps is not None:
        of_v = Norm(float(x.v_norm_eps), "rms", 0.0, False, False)
        results["v"] = norm_and_turn(x.v, x.v_weight, None, of_v, lambda y, _: y)
    for side, cache, scale in (("k", x.k_cache, x.k_scale), ("v", x.v_cache, x.v_scale)):
        if cache is not None:
            tokens, rows = _cache_rows(x.slots, cache)
            stored = _as_stored(results[side], cache.dtype, scale).flatten(0, 1)
            if cache.itemsize == 1:  # Not every device can index float8.
                cache, stored = cache.view(torch.uint8), stored.view(torch.uint8)
            cache[rows] = stored[tokens]


def _cache_rows(slots: Tensor, cache: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """The tokens whose slots lie in the cache, and their pages and places within them."""
    slots, (pages, page_size) = slots.flatten().long(), cache.shape[:2]
    (tokens,) = ((slots >= 0) & (slots < pages * page_size)).nonzero(as_tuple=True)
    return tokens, (slots[tokens] // max(page_size, 1), slots[tokens] % max(page_size, 1))


def _as_stored(x: Tensor, dtype: torch.dtype, scale: Tensor | float | None) -> Tensor:
    if dtype == x.dtype:
        return x
    x = x.to(exact_dtype(x.dtype))
    if scale is not None:  # As a tensor: torch may multiply by a number's reciprocal instead.
        x = x / torch.as_tensor(scale, dtype=x.dtype, device=x.device)
    largest = torch.finfo(dtype).max
    return x.clamp(-largest, largest).to(dtype)
