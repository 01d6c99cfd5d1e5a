"""The shapes, dtypes and devices that a rotation accepts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ropecore.errors import TensorError
from ropecore.spec import RotarySpec

DATA_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
# Half precision cannot count past 256 or 2048, so such positions have been rounded already.
POSITION_DTYPES = (torch.int64, torch.int32, torch.float32, torch.float64)


class Described(NamedTuple):
    """A tensor without its data."""

    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype
    device: torch.device


def check_is_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TensorError(f"{name} is a {type(value).__name__}; it must be a tensor.")
    if value.layout != torch.strided or value.is_nested:
        raise TensorError(f"{name} is sparse, nested or opaque; it must be a dense tensor.")


def check_are_tensors(positions: object, q: object, k: object) -> None:
    check_is_tensor("positions", positions)
    check_is_tensor("q", q)
    if k is not None:
        check_is_tensor("k", k)


def check_position_dtype(dtype: torch.dtype) -> None:
    if dtype not in POSITION_DTYPES:
        raise TensorError(f"positions are {dtype}; use int64, int32, float32 or float64.")


def sequence_length(largest_position: float) -> float:
    """The length that a length-dependent scaling follows."""
    if not largest_position < float("inf"):
        raise TensorError(f"positions hold {largest_position}, so the sequence has no length.")
    return largest_position + 1


def check_call(
    spec: RotarySpec,
    positions: Tensor | Described,
    q: Tensor | Described,
    k: Tensor | Described | None,
    heads_first: bool,
) -> bool:
    """Refuse a call that is not valid. Return whether `positions` has an axis dimension."""
    check_position_dtype(positions.dtype)
    if q.dtype not in DATA_DTYPES:
        raise TensorError(f"q is {q.dtype}; use float32, float16, bfloat16 or float64.")
    if positions.device != q.device:
        raise TensorError(
            f"positions are on {positions.device}, but q is on {q.device}. Move them there once, "
            "for all layers."
        )
    tokens = _token_dims("q", q.shape, spec.head_dim, heads_first)
    if k is not None:
        if k.dtype != q.dtype or k.device != q.device:
            raise TensorError(f"k is {k.dtype} on {k.device}, but q is {q.dtype} on {q.device}.")
        if _token_dims("k", k.shape, spec.head_dim, heads_first) != tokens:
            raise TensorError(
                f"q is {list(q.shape)} and k is {list(k.shape)}: their tokens differ."
            )

    shape = tuple(positions.shape)
    has_axis = len(shape) == len(tokens) + 1
    own = shape[1:] if has_axis else shape
    fits = len(own) > 0 and own[-1] == tokens[-1] and len(own) <= len(tokens)
    if fits and len(own) == 2:
        fits = own[0] == 1 or own[0] == tokens[0]
    if not fits or (has_axis and shape[0] != 1 and shape[0] != spec.num_axes):
        raise TensorError(
            f"positions are {list(shape)}, but q of shape {list(q.shape)}"
            f"{' with heads first' if heads_first else ''} needs {list(tokens)}, or "
            f"{[spec.num_axes, *tokens]} with the spec's axes."
        )
    return has_axis


def _token_dims(
    name: str, shape: Sequence[int], head_dim: int, heads_first: bool
) -> tuple[int, ...]:
    if len(shape) == 2 and not heads_first and shape[1] % head_dim == 0:
        return (shape[0],)
    if len(shape) in (3, 4) and shape[-1] == head_dim:
        return (*shape[:-3], shape[-2 if heads_first else -3])
    layouts = "[H, T, D] or [B, H, T, D]" if heads_first else "[T, H*D], [T, H, D] or [B, T, H, D]"
    raise TensorError(f"{name} is {list(shape)}; it must be {layouts}, where D is {head_dim}.")
