"""Sends a call straight to its kernel when nothing is watching, or else through the operator."""

from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _increment_version,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from ropecore.errors import TensorError
from ropecore.kernels import eager, ops, reference
from ropecore.kernels.shapes import check_are_tensors, check_call
from ropecore.spec import RotarySpec, channels


def rotate(
    spec: RotarySpec, text: str, positions: Tensor, q: Tensor, k: Tensor | None, heads_first: bool
) -> tuple[Tensor, Tensor | None]:
    if _is_direct(positions, q, k) and not (q.is_neg() or (k is not None and k.is_neg())):
        return eager.rotate(text, positions, q, k, heads_first)
    return _through_operator(spec, text, positions, q, k, heads_first)


def rotate_(
    spec: RotarySpec, text: str, positions: Tensor, q: Tensor, k: Tensor | None, heads_first: bool
) -> None:
    # A lazily negated q or k is fine here: the rotation is linear, and the sign stays lazy.
    if _is_direct(positions, q, k):
        eager.run(text, positions, q, k, heads_first)
        # Otherwise a backward pass that saved q or k would silently use the changed values.
        _increment_version((q,) if k is None else (q, k))
        return
    q_out, k_out = _through_operator(spec, text, positions, q, k, heads_first)
    _check_writable(q, k)
    q.copy_(q_out)
    if k is not None and k_out is not None:
        k.copy_(k_out)


def cos_sin(
    spec: RotarySpec, text: str, positions: Tensor, dtype: torch.dtype, per_pair: bool
) -> tuple[Tensor, Tensor]:
    if ops.is_sharded(positions):
        from ropecore.integrations import dtensor

        return dtensor.cos_sin(spec, positions, dtype, per_pair)
    if not spec.depends_on_length or (
        _is_direct(positions, positions, None) and not positions.is_meta
    ):
        return reference.cos_sin(spec, positions, dtype, per_pair)
    # A trace would freeze the frequencies of its example. The operator chooses them when it runs.
    return reference.cos_sin(
        spec, positions, dtype, per_pair, lambda at: _rotated_units(spec, text, at, dtype)
    )


def _rotated_units(
    spec: RotarySpec, text: str, positions: Tensor, dtype: torch.dtype
) -> tuple[Tensor, ...]:
    """cos and sin of the pairs' first channels, then of their second, by turning unit vectors."""
    first, second = channels(spec)
    exact = torch.float64 if dtype == torch.float64 else torch.float32
    units = torch.zeros(2, spec.head_dim, dtype=exact, device=positions.device)
    units[0, first] = units[1, second] = 1
    units = units.expand(*positions.shape[1:], -1, -1).contiguous()
    turned, _ = _through_operator(spec, text, positions, units, None, False)
    one, other = turned.to(dtype).unbind(-2)
    waves = one[..., first], -other[..., first], other[..., second], one[..., second]
    return tuple(wave.contiguous() for wave in waves)


def _is_direct(positions: Tensor, q: Tensor, k: Tensor | None) -> bool:
    """Whether the call may skip torch's dispatcher, which costs more than rotating a token."""
    if (
        is_compiling()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    ):
        return False
    for x in (positions, q) if k is None else (positions, q, k):
        if type(x) is not Tensor or (x.requires_grad and torch.is_grad_enabled()):
            return False
    return not positions.is_neg()


def _through_operator(
    spec: RotarySpec, text: str, positions: Tensor, q: Tensor, k: Tensor | None, heads_first: bool
) -> tuple[Tensor, Tensor | None]:
    check_are_tensors(positions, q, k)
    if positions.requires_grad and torch.is_grad_enabled():
        raise TensorError(ops.POSITIONS_TRACKED)
    if not check_call(spec, positions, q, k, heads_first):
        positions = positions.unsqueeze(0)
    if positions.dim() == 2:
        positions = positions.unsqueeze(1)
    needs_peak = spec.depends_on_length and positions.numel() > 0
    sharded = ops.is_sharded(q) or ops.is_sharded(k) or ops.is_sharded(positions)
    if sharded:
        from ropecore.integrations import dtensor

        dtensor.check(positions, q, k, spec.head_dim)

    q_4d = _to_4d(q, spec.head_dim, heads_first)
    k_4d = None if k is None else _to_4d(k, spec.head_dim, heads_first)
    if sharded:
        q_out, k_out = dtensor.rotate(positions, q_4d, k_4d, text, needs_peak)
    else:
        k_4d = ops.no_heads(q_4d) if k_4d is None else k_4d
        peak = positions.max() if needs_peak else None
        if (
            is_compiling()
            and forward_ad._current_level >= 0
            and not _are_functorch_transforms_active()
        ):
            q_out, k_out = ops.rotate_duals(positions, q_4d, k_4d, text, peak)
        else:
            q_out, k_out = ops.rotate(positions, q_4d, k_4d, text, peak, False)
    return _back(q_out, q, heads_first), None if k is None else _back(k_out, k, heads_first)


def _to_4d(x: Tensor, head_dim: int, heads_first: bool) -> Tensor:
    if x.dim() == 2:
        x = x.unflatten(1, (x.shape[1] // head_dim, head_dim))
    if x.dim() == 3:
        x = x.unsqueeze(0)
    return x.transpose(1, 2) if heads_first else x


def _back(out: Tensor, like: Tensor, heads_first: bool) -> Tensor:
    if heads_first:
        out = out.transpose(1, 2)
    if like.dim() < 4:
        out = out.squeeze(0)
    return out.flatten(1) if like.dim() == 2 else out


def _check_writable(q: Tensor, k: Tensor | None) -> None:
    """Raise now what copying into k would raise only after q has been written."""
    if q is k:
        raise TensorError("q and k overlap in memory, so the rotation cannot be in place.")
    if is_compiling():
        return
    tensors = {"q": q} if k is None else {"q": q, "k": k}
    for name, x in tensors.items():
        if ops.is_sharded(x):
            from ropecore.integrations import dtensor

            dtensor.check_writable(name, x)
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise TensorError(f"{name} was made in inference mode, so only there can it change.")
        if x.requires_grad and torch.is_grad_enabled() and not _autograd_allows_writes(x):
            raise TensorError(
                f"autograd forbids changing {name} in place: it is a leaf, a view of one, or a "
                "result of split, chunk or unbind. Slice it instead, or call the layer."
            )
    has_memory = not (_are_functorch_transforms_active() or _len_torch_dispatch_stack())
    local = {name: _local(x) for name, x in tensors.items()}
    if has_memory and all(type(x) in (Tensor, torch.nn.Parameter) for x in local.values()):
        eager.check_in_place(local["q"], local.get("k"))


def _local(x: Any) -> Any:
    return x.detach().to_local() if ops.is_sharded(x) else x


def _autograd_allows_writes(x: Tensor) -> bool:
    if x._base is None:
        return not x.is_leaf
    autograd = torch._C._autograd
    return not x._base.is_leaf and autograd._get_creation_meta(x) == autograd.CreationMeta.DEFAULT
