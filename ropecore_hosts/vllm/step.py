"""The operator that stands for a layer's QK-norm, rotation and cache write in vLLM's graph."""

# No postponed annotations: vLLM reads the operator's schema from them.
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.attention.attention import get_attention_context
from vllm.utils.torch_utils import LayerNameType, _resolve_layer_name, direct_register_custom_op

from ropecore import QKNorm
from ropecore_hosts.vllm.cache import Layout, cache_write
from ropecore_hosts.vllm.marks import ROTARIES

# By layer name. A graph from vLLM's cache meets no pass, so only its runs tell what it fuses.
RAN: set[str] = set()
LAYOUTS: dict[str, Layout | None] = {}


def _step(
    positions: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_weight: Tensor | None,
    k_weight: Tensor | None,
    q_scale: Tensor | None,
    eps: float | None,
    weight_offset: float,
    across_heads: bool,
    q_dtype: torch.dtype,
    key: str,
    layer_name: LayerNameType,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns q, k, and an empty tensor that orders the attention after the write, as vLLM's does.

    Some back ends read k beside the cache, so it is always returned.
    """
    name = _resolve_layer_name(layer_name)
    _, layer, cache, slots = get_attention_context(name)
    RAN.add(name)
    norm = write = None
    if eps is not None:
        norm = QKNorm(
            q_weight, k_weight, eps, weight_offset=weight_offset, across_heads=across_heads
        )
    # vLLM has no slots while it profiles. Layers of one shape may share a graph, but not a cache.
    if slots is not None and (layout := LAYOUTS.get(name)):
        write = cache_write(layer, layout, cache, slots, v)
    out = q.new_empty(q.shape, dtype=q_dtype), k.new_empty(k.shape)
    if positions.shape[-1] != len(q):
        positions = positions[..., : len(q)]
    ROTARIES[key].forward(positions, q, k, norm=norm, write=write, out=out, q_scale=q_scale)
    if slots is not None and write is None:
        layer.impl.do_kv_cache_update(layer, out[1], v, cache, slots)
    return *out, k.new_empty(0)


def _fake(positions: Tensor, q: Tensor, k: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    *_, q_dtype, _key, _layer_name = rest
    return q.new_empty(q.shape, dtype=q_dtype), k.new_empty(k.shape), k.new_empty(0)


_LIBRARY = torch.library.Library("ropecore_vllm", "FRAGMENT")
# Any strides will do, so Inductor hands over views of the projection and copies nothing.
direct_register_custom_op(
    "step", _step, fake_impl=_fake, target_lib=_LIBRARY, tags=(torch.Tag.flexible_layout,)
)
STEP = torch.ops.ropecore_vllm.step.default
