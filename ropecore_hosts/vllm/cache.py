"""Finds how an attention back end lays out its cache, by comparing its write with ours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from vllm.platforms import current_platform

from ropecore import KVWrite, Rotary, RotarySpec

# From vLLM's `[pages, heads, page size, k and v]` and k's head size, `KVWrite`'s two views.
Layout = Callable[[Tensor, int], tuple[Tensor, ...]]
_PLAIN = ("auto", "float16", "bfloat16")
_FLOAT8 = ("fp8", "fp8_e4m3", "fp8_e5m2")


def _side_by_side(cache: Tensor, size: int) -> tuple[Tensor, ...]:
    by_token = cache.transpose(1, 2)
    return by_token[..., :size], by_token[..., size:]


def _keys_by_column(cache: Tensor, size: int) -> tuple[Tensor, ...]:
    """A page holds its keys transposed, and then its values."""
    pages, heads, page, _ = cache.shape
    shape, (outer, inner) = (pages, page, heads, size), cache.stride()[:2]
    return (
        cache.as_strided(shape, (outer, 1, inner, page)),
        cache.as_strided(shape, (outer, size, inner, 1), cache.storage_offset() + page * size),
    )


_LAYOUTS: tuple[Layout, ...] = (_side_by_side, _keys_by_column)


def obstacle(layer: Any) -> str | None:
    """Why we cannot write this layer's cache, as far as is known before there is one."""
    if layer.attn_type != "decoder" or layer.kv_sharing_target_layer_name is not None:
        return "it writes no cache of its own tokens"
    if layer.attn_backend.forward_includes_kv_cache_update:
        return f"{layer.attn_backend.get_name()} writes the cache inside its attention"
    if layer.kv_cache_dtype not in _PLAIN + _FLOAT8:
        return f"ropecore cannot write a cache of {layer.kv_cache_dtype}"
    return None


def cache_write(layer: Any, layout: Layout, cache: Tensor, slots: Tensor, v: Tensor) -> KVWrite:
    k_cache, v_cache = layout(_typed(layer, cache), layer.head_size)
    if layer.kv_cache_dtype in _PLAIN:
        return KVWrite(slots, k_cache, v, v_cache)
    return KVWrite(slots, k_cache, v, v_cache, k_scale=layer._k_scale, v_scale=layer._v_scale)


def _typed(layer: Any, cache: Tensor) -> Tensor:
    """vLLM stores float8 as bytes, and "fp8" means another format on some AMD GPUs."""
    if layer.kv_cache_dtype in _PLAIN:
        return cache
    is_e5m2 = layer.kv_cache_dtype == "fp8_e5m2"
    return cache.view(torch.float8_e5m2 if is_e5m2 else current_platform.fp8_dtype())


@torch.no_grad()
def proved_layout(layer: Any) -> Layout | None:
    """The layout in which our write gives what the back end's gives, on two spare pages."""
    real = layer.kv_cache
    if obstacle(layer) or not isinstance(real, Tensor) or real.ndim != 4 or len(real) < 2:
        return None
    # Spare pages are dense, but have their dimensions in the real ones' order.
    own, page = torch.zeros_like(real[:2]), real.shape[2]
    slots = torch.tensor([2 * page - 1, 0, -1, page, page - 2], device=real.device)
    # A generator of its own, so that the engine's random numbers stay as they were.
    draw: dict[str, Any] = {"generator": torch.Generator().manual_seed(0), "device": "cpu"}
    k, v = (
        torch.randn(len(slots), layer.num_kv_heads, size, **draw).to(real.device, layer.dtype)
        for size in (layer.head_size, layer.head_size_v)
    )
    still = Rotary(RotarySpec(head_dim=layer.head_size, inv_freq=[0.0]))
    for layout in _LAYOUTS:
        ours = torch.zeros_like(own)
        try:
            layer.impl.do_kv_cache_update(layer, k, v, own, slots)
            write = cache_write(layer, layout, ours, slots, v)
            still.rotate_(slots, k.clone(), k.clone(), write=write)
        except Exception:  # This layout does not fit the cache, or the back end needs more state.
            continue
        ours, theirs = (_typed(layer, cache) for cache in (ours, own))
        # Dividing by a scale and multiplying by its inverse may give neighbouring float8 values.
        step = torch.finfo(ours.dtype).eps if layer.kv_cache_dtype in _FLOAT8 else 0.0
        tiny = step * torch.finfo(ours.dtype).tiny
        if torch.allclose(ours.float(), theirs.float(), rtol=step, atol=tiny):
            return layout
    return None
