"""Puts ropecore's kernel into SGLang's rotary layers, with the cache write where it is offered."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ropecore import KVWrite
from ropecore_hosts.engines import summary
from ropecore_hosts.engines.trial import NotReproducedError, Proof, prove, table_subject
from ropecore_hosts.sglang import logger


def start(runner: Any) -> None:
    """After the weights are loaded, since SGLang lengthens and rewrites tables then."""
    layers = [each for each in runner.model.modules() if hasattr(each, "_compute_cos_sin_cache")]
    logger.info("%s", summary("rotates for", "rotary", map(take_over, layers)))


def take_over(layer: Any) -> str | None:
    """None, or why the layer was left alone."""
    from sglang.kernels.fused_op import BaseFusedOp

    try:
        if type(layer).forward is not BaseFusedOp.forward:
            raise NotReproducedError("its class has no place for another forward")
        if getattr(layer, "lerope_alpha", None) is not None:
            raise NotReproducedError("its frequencies are learned")
        if getattr(layer, "_force_native", False):
            raise NotReproducedError("SGLang is set to match a trainer bit for bit")
        own = layer._forward_method or layer._resolve_forward_method()
        own = own.own if isinstance(own, _Rotation) else own  # SGLang reuses its layers.
        subject = table_subject(layer, own)
        if subject.device.type not in ("cpu", "cuda"):
            raise NotReproducedError("ropecore has no kernel for its device")
        proof = prove(subject)
    except NotReproducedError as reason:
        return f"{type(layer).__name__}: {reason}"
    layer._forward_method = _Rotation(proof, own, _writes_alike(proof, own, subject.device))
    return None


@dataclass(frozen=True, eq=False)
class _Rotation:
    """A layer's forward. Whatever was not proved goes to its `own`, and so does a compiled call:
    alone in a graph, our kernel would keep the compiler from fusing the rotation with anything.
    """

    proof: Proof
    own: Callable[..., Any]
    writes: bool

    def __call__(self, positions: Tensor, query: Tensor, key: Any, *args: Any, **kw: Any) -> Any:
        given = {name: value for name, value in kw.items() if value is not None}
        store = given.pop("fused_set_kv_buffer_arg", None)
        is_plain = not (args or given or torch.compiler.is_compiling())
        # On ROCm it is a dict, for a kernel with more cache layouts than ours has.
        can_store = store is None or (self.writes and hasattr(store, "k_buffer"))
        if not (is_plain and can_store and self.proof.covers(positions, query, key)):
            return self.own(positions, query, key, *args, **kw)
        write = None if store is None else _as_write(store, self.proof.rotary.head_dim)
        return self.proof.rotate(positions, query, key, write=write)


def _as_write(store: Any, head_dim: int) -> KVWrite:
    """SGLang's buffers have one row for each slot, with the heads side by side."""
    heads = store.k_buffer.shape[1:].numel() // head_dim
    k_cache, v, v_cache = (
        x.flatten(1).unflatten(1, (heads, -1))
        for x in (store.k_buffer, store.value, store.v_buffer)
    )
    return KVWrite(store.cache_loc, k_cache, v, v_cache)


@torch.no_grad()
def _writes_alike(proof: Proof, own: Callable[..., Any], device: torch.device) -> bool:
    """Whether SGLang's own write stores the rotated k and v in their slots, and nothing else."""
    size = proof.rotary.head_dim
    values = torch.linspace(-1, 1, 18 * size, device=device).to(proof.dtype)
    q, k, v = values.view(3, 3, 2 * size)
    k_buffer, v_buffer = values.new_zeros(2, 5, 2 * size)
    slots = torch.tensor([4, 1, 2], device=device)
    store = SimpleNamespace(value=v, k_buffer=k_buffer, v_buffer=v_buffer, cache_loc=slots)
    try:
        _, k = own(slots, q, k, fused_set_kv_buffer_arg=store)
    except Exception:  # It has no write for this layer or device.
        return False
    return torch.equal(k_buffer[slots], k) and torch.equal(v_buffer[slots], v)
