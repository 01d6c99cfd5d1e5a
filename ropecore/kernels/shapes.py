"""The shapes, dtypes and devices that a call accepts. The checks take tensors or their layouts."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ropecore.errors import TensorError, show
from ropecore.kernels.operands import PARAMETERS, SCALES, Norm, Operands
from ropecore.spec import RotarySpec

DATA_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
# Half precision cannot count past 256 or 2048, so such positions have been rounded already.
POSITION_DTYPES = (torch.int64, torch.int32, torch.float32, torch.float64)
FLOAT8_DTYPES = (torch.float8_e4m3fn, torch.float8_e5m2)
_FLOAT32_RANGE = torch.finfo(torch.float32).tiny, torch.finfo(torch.float32).max


def check_is_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TensorError(f"{name} is a {type(value).__name__}; it must be a tensor.")
    if value.layout != torch.strided or value.is_nested:
        raise TensorError(f"{name} is sparse, nested or opaque; it must be a dense tensor.")


def check_are_tensors(operands: Operands) -> None:
    for name, value in operands.present():
        if name in SCALES and is_number(value):
            check_scale(name, value)
        else:
            check_is_tensor(name, value)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def check_scale(name: str, value: float) -> None:
    if not _FLOAT32_RANGE[0] <= value <= _FLOAT32_RANGE[1]:
        raise TensorError(f"{name} holds {show(value)}; it must be positive and finite in float32.")


def check_position_dtype(dtype: torch.dtype, name: str = "positions") -> None:
    if dtype not in POSITION_DTYPES:
        raise TensorError(f"{name} are {dtype}; use int64, int32, float32 or float64.")


def sequence_length(largest_position: float) -> float:
    """The length that a length-dependent scaling follows."""
    if not largest_position < math.inf:
        raise TensorError(f"positions hold {largest_position}, so the sequence has no length.")
    return largest_position + 1


def checked_norm(norm: Sequence[Any]) -> Norm:
    eps, kind, weight_offset, across_heads, after_rotation = norm
    if not (is_number(eps) and 0 <= eps < math.inf):
        raise TensorError(f"The norm's eps is {show(eps)}; it must be a float, 0 or more.")
    if not (isinstance(kind, str) and kind in ("rms", "layer")):
        raise TensorError(f"The norm's kind is {show(kind)}; use 'rms' or 'layer'.")
    if not (is_number(weight_offset) and -math.inf < weight_offset < math.inf):
        raise TensorError(f"weight_offset is {show(weight_offset)}; it must be a finite number.")
    for name, flag in (("across_heads", across_heads), ("after_rotation", after_rotation)):
        if not (isinstance(flag, (int, np.bool_)) and flag in (0, 1)):
            raise TensorError(f"{name} is {show(flag)}; it must be True or False.")
    return Norm(float(eps), kind, float(weight_offset), bool(across_heads), bool(after_rotation))


def check_call(spec: RotarySpec, operands: Operands, heads_first: bool) -> tuple[int, ...]:
    """Refuse a call that is not valid. Return its token dimensions, `(T,)` or `(B, T)`."""
    name = "q" if operands.old_positions is None else "k"
    data, k = getattr(operands, name), operands.k
    if data is None or operands.positions is None:
        raise TensorError(f"{name if data is None else 'positions'} is None; it must be a tensor.")
    if data.dtype not in DATA_DTYPES:
        raise TensorError(f"{name} is {data.dtype}; use float32, float16, bfloat16 or float64.")
    if k is not None and (k.dtype != data.dtype or k.device != data.device):
        raise TensorError(f"k is {k.dtype} on {k.device}, but q is {data.dtype} on {data.device}.")
    for other, x in operands.present():
        if not is_number(x) and x.device != data.device:
            verb = "are" if other.endswith("s") else "is"
            raise TensorError(
                f"{other} {verb} on {x.device}, but {name} is on {data.device}. Move "
                f"{'them' if verb == 'are' else 'it'} there once, for all layers."
            )

    if name == "k" and operands.slots is not None:
        _check_slots_dtype(operands.slots)
        _check_cache_shape("k", data, data.shape[-2:-1], spec.head_dim)
        tokens, source = tuple(operands.slots.shape), "slots"
        if len(tokens) not in (1, 2):
            raise TensorError(f"slots are {list(tokens)}; they must be [T] or [B, T].")
    else:
        tokens, source = token_dims(name, data.shape, spec.head_dim, heads_first), name
    for each in ("positions", "old_positions"):
        if getattr(operands, each) is not None:
            _check_positions(spec, operands, each, tokens, source, heads_first)
    if name == "q":
        if k is not None and token_dims("k", k.shape, spec.head_dim, heads_first) != tokens:
            raise TensorError(
                f"q is {list(data.shape)} and k is {list(k.shape)}: their tokens differ."
            )
        _check_parameters(operands, spec.head_dim, heads_first)
        if operands.q_grad is not None:
            _check_gradients(operands)
        if any(getattr(operands, each) is not None for each in _WRITE):
            _check_write(operands, tokens, spec.head_dim, heads_first)
    return tokens


_WRITE = ("slots", "k_cache", "v", "v_cache", *SCALES)


def token_dims(
    name: str, shape: Sequence[int], head_dim: int, heads_first: bool
) -> tuple[int, ...]:
    if len(shape) == 2 and not heads_first and shape[1] % head_dim == 0:
        return (shape[0],)
    if len(shape) in (3, 4) and shape[-1] == head_dim:
        return (*shape[:-3], shape[-2 if heads_first else -3])
    layouts = "[H, T, D] or [B, H, T, D]" if heads_first else "[T, H*D], [T, H, D] or [B, T, H, D]"
    raise TensorError(f"{name} is {list(shape)}; it must be {layouts}, where D is {head_dim}.")


def head_count(shape: Sequence[int], head_dim: int, heads_first: bool) -> int:
    return shape[1] // head_dim if len(shape) == 2 else shape[-3 if heads_first else -2]


def _check_positions(
    spec: RotarySpec,
    operands: Operands,
    name: str,
    tokens: tuple[int, ...],
    source: str,
    heads_first: bool,
) -> None:
    positions = getattr(operands, name)
    check_position_dtype(positions.dtype, name)
    shape = tuple(positions.shape)
    has_axis = len(shape) == len(tokens) + 1
    own = shape[1:] if has_axis else shape
    fits = len(own) > 0 and own[-1] == tokens[-1] and len(own) <= len(tokens)
    if fits and len(own) == 2:
        fits = own[0] == 1 or own[0] == tokens[0]
    if not fits or (has_axis and shape[0] != 1 and shape[0] != spec.num_axes):
        raise TensorError(
            f"{name} are {list(shape)}, but {source} of shape "
            f"{list(getattr(operands, source).shape)}{' with heads first' if heads_first else ''} "
            f"needs {list(tokens)}, or {[spec.num_axes, *tokens]} with the spec's axes."
        )


def _check_parameters(operands: Operands, head_dim: int, heads_first: bool) -> None:
    for name in PARAMETERS:
        parameter, x = getattr(operands, name), getattr(operands, name[0])
        if parameter is None or x is None:
            continue
        if parameter.dtype not in DATA_DTYPES[:3] and parameter.dtype != x.dtype:
            raise TensorError(
                f"{name} is {parameter.dtype}; use float32, float16, bfloat16 or the dtype of q."
            )
        heads, shape = head_count(x.shape, head_dim, heads_first), tuple(parameter.shape)
        if shape != (head_dim,) and shape != (heads, head_dim) and shape != (heads * head_dim,):
            raise TensorError(
                f"{name} is {list(shape)}; for {heads} heads of {head_dim} channels it must be "
                f"[{head_dim}], [{heads}, {head_dim}] or [{heads * head_dim}]."
            )


def _check_gradients(operands: Operands) -> None:
    for name in "q" if operands.k is None else "qk":
        x, grad = getattr(operands, name), getattr(operands, f"{name}_grad")
        if grad is None or (grad.shape, grad.dtype) != (x.shape, x.dtype):
            raise TensorError(f"{name}_grad must have the shape and the dtype of {name}.")


def _check_write(
    operands: Operands, tokens: tuple[int, ...], head_dim: int, heads_first: bool
) -> None:
    slots, k, v, v_cache = operands.slots, operands.k, operands.v, operands.v_cache
    for name in ("k", "slots", "k_cache"):
        if getattr(operands, name) is None:
            raise TensorError(f"{name} is None, but a cache write needs it.")
    if (v is None) != (v_cache is None):
        raise TensorError("v and v_cache go together: give both, or neither.")
    _check_slots_dtype(slots)
    count, shape = math.prod(tokens), tuple(slots.shape)
    if not (len(shape) == 1 and shape[0] <= count) and shape != (1, *tokens)[-2:]:
        raise TensorError(
            f"slots are {list(shape)}; they must be {list(tokens)}, as k's tokens are, or a flat "
            f"list of at most {count}."
        )
    heads = head_count(k.shape, head_dim, heads_first)
    _check_cache_shape("k_cache", operands.k_cache, (heads,), head_dim)
    if v is not None:
        flat = len(v.shape) == 2 and heads > 0
        size = v.shape[1] // heads if flat else v.shape[-1] if v.shape else 0
        if (
            v.dtype != k.dtype
            or size == 0
            or token_dims("v", v.shape, size, heads_first) != tokens
            or head_count(v.shape, size, heads_first) != heads
        ):
            raise TensorError(
                f"v is {list(v.shape)} of {v.dtype}; it must have the dtype, the tokens and the "
                f"heads of k, which is {list(k.shape)} of {k.dtype}."
            )
        _check_cache_shape("v_cache", v_cache, (heads,), size)
        counts = [math.prod(cache.shape[:-2]) for cache in (operands.k_cache, v_cache)]
        if counts[0] != counts[1]:
            raise TensorError(f"k_cache has {counts[0]} slots, but v_cache has {counts[1]}.")
    for side in "kv":
        cache, scale = getattr(operands, f"{side}_cache"), getattr(operands, f"{side}_scale")
        if cache is not None and cache.dtype != k.dtype and cache.dtype not in FLOAT8_DTYPES:
            raise TensorError(
                f"{side}_cache is {cache.dtype}; it must be {k.dtype}, as k is, float8_e4m3fn or "
                "float8_e5m2."
            )
        if scale is not None and (cache is None or cache.dtype not in FLOAT8_DTYPES):
            raise TensorError(f"{side}_scale is given, but only a float8 {side}_cache is scaled.")
        if scale is not None and not is_number(scale):
            fits = math.prod(scale.shape) == 1 or tuple(scale.shape) == (heads,)
            if not fits or scale.dtype not in DATA_DTYPES:
                raise TensorError(
                    f"{side}_scale is {list(scale.shape)} of {scale.dtype}; it must be a number, "
                    f"or a floating tensor of one element or of [{heads}]."
                )


def _check_slots_dtype(slots: Any) -> None:
    if slots.dtype not in POSITION_DTYPES[:2]:
        raise TensorError(f"slots are {slots.dtype}; use int64 or int32.")


def _check_cache_shape(name: str, cache: Any, heads: Sequence[int], size: int) -> None:
    if len(cache.shape) not in (3, 4) or tuple(cache.shape[-2:]) != (*heads, size):
        row = f"{heads[0] if heads else 'H'}, {size}"
        raise TensorError(
            f"{name} is {list(cache.shape)}; it must be [slots, {row}] or [pages, page_size, "
            f"{row}]. Pass a heads-first cache transposed."
        )
