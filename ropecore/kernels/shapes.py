"""The shapes, dtypes and devices that a call accepts. The checks take tensors or their layouts."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ropecore.errors import TensorError, show
from ropecore.kernels.operands import PARAMETERS, SCALES, Norm, Operands, Options
from ropecore.spec import RotarySpec

DATA_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
# Half precision cannot count past 256 or 2048, so such positions have been rounded already.
POSITION_DTYPES = (torch.int64, torch.int32, torch.float32, torch.float64)
FLOAT8_DTYPES = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz)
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
        elif name == "v_norm_eps":
            _check_eps(name, value)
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


def _check_eps(name: str, eps: Any) -> None:
    if not (is_number(eps) and 0 <= eps <= _FLOAT32_RANGE[1]):
        raise TensorError(f"{name} is {show(eps)}; it must be 0 or more, and finite in float32.")


def checked_flag(name: str, flag: object) -> bool:
    if flag is not None and not (isinstance(flag, (int, np.bool_)) and flag in (0, 1)):
        raise TensorError(f"{name} is {show(flag)}; it must be True or False.")
    return bool(flag)


def checked_norm(norm: Sequence[Any]) -> Norm:
    eps, kind, weight_offset, across_heads, after_rotation, only = norm
    _check_eps("The norm's eps", eps)
    if not (isinstance(kind, str) and kind in ("rms", "layer")):
        raise TensorError(f"The norm's kind is {show(kind)}; use 'rms' or 'layer'.")
    if not (is_number(weight_offset) and abs(weight_offset) <= _FLOAT32_RANGE[1]):
        raise TensorError(f"weight_offset is {show(weight_offset)}; it must be a finite number.")
    if only is not None and not (isinstance(only, str) and only in ("q", "k")):
        raise TensorError(f"The norm's only is {show(only)}; use 'q', 'k' or None for both.")
    across_heads = checked_flag("across_heads", across_heads)
    after_rotation = checked_flag("after_rotation", after_rotation)
    return Norm(float(eps), kind, float(weight_offset), across_heads, after_rotation, only)


def check_call(spec: RotarySpec, operands: Operands, options: Options) -> tuple[int, ...]:
    """Refuse a call that is not valid. Return its token dimensions, `(T,)` or `(B, T)`."""
    heads_first = options.heads_first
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
        _check_integers("slots", operands.slots)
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
        _check_parameters(operands, spec.head_dim, options)
        _check_outputs(operands, spec.head_dim, heads_first)
        if operands.lengths is not None:
            _check_lengths(operands.lengths, tokens)
        if operands.q_grad is not None:
            _check_gradients(operands)
        if any(getattr(operands, each) is not None for each in _WRITE):
            _check_write(operands, tokens, spec.head_dim, heads_first)
    return tokens


_WRITE = ("slots", "k_cache", "v", "v_cache", "k_scale", "v_scale", "v_norm_eps", "v_weight")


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


def _check_lengths(lengths: Any, tokens: tuple[int, ...]) -> None:
    _check_integers("lengths", lengths)
    shape = tuple(lengths.shape)
    by_row = len(shape) == len(tokens) == 2 and (shape[0] == 1 or shape[0] == tokens[0])
    if not (by_row and (shape[1] == 1 or shape[1] == tokens[1])) and shape != tokens[-1:]:
        raise TensorError(f"lengths are {list(shape)}; give one for each token: {list(tokens)}.")
    if len(shape) < len(tokens) and tokens[0] > 1 and tokens[0] == tokens[1]:
        raise TensorError(
            f"lengths are {list(shape)}, which could be by sequence or by token. Pass [B, 1] or "
            "[1, T]."
        )


def _check_parameters(operands: Operands, head_dim: int, options: Options) -> None:
    only = options.norm and options.norm.only
    for name in PARAMETERS:
        parameter, x = getattr(operands, name), getattr(operands, name[0])
        if parameter is not None and only and only != name[0]:
            raise TensorError(f"{name} is given, but the norm is only for {only}.")
        if parameter is not None and x is not None:
            heads = head_count(x.shape, head_dim, options.heads_first)
            _check_parameter(name, parameter, x.dtype, heads, head_dim)


def _check_parameter(name: str, parameter: Any, dtype: torch.dtype, heads: int, size: int) -> None:
    if parameter.dtype not in DATA_DTYPES[:3] and parameter.dtype != dtype:
        raise TensorError(
            f"{name} is {parameter.dtype}; use float32, float16, bfloat16 or the dtype of q."
        )
    shape = tuple(parameter.shape)
    if shape != (size,) and shape != (heads, size) and shape != (heads * size,):
        raise TensorError(
            f"{name} is {list(shape)}; for {heads} heads of {size} channels it must be "
            f"[{size}], [{heads}, {size}] or [{heads * size}]."
        )


def _check_outputs(operands: Operands, head_dim: int, heads_first: bool) -> None:
    q, k, q_out, k_out = operands[1:5]
    if q_out is not None and tuple(q_out.shape) != tuple(q.shape):
        raise TensorError(f"q_out is {list(q_out.shape)}, but q is {list(q.shape)}.")
    if k_out is not None and (k is None or (k_out.shape, k_out.dtype) != (k.shape, k.dtype)):
        raise TensorError("k_out must have the shape and the dtype of k, or be None without a k.")
    if q_out is not None and k is not None and k_out is None and operands.k_cache is None:
        raise TensorError("k_out is None, so k would go nowhere. Give k_out, or a cache write.")
    _check_target(operands, "q_out", head_count(q.shape, head_dim, heads_first))


def _check_target(operands: Operands, name: str, heads: int) -> None:
    """Check a tensor that may be float8, and its scale."""
    side, dtype = name[0], operands.q.dtype
    target, scale = getattr(operands, name), getattr(operands, f"{side}_scale")
    if target is not None and target.dtype != dtype and target.dtype not in FLOAT8_DTYPES:
        raise TensorError(
            f"{name} is {target.dtype}; it must be {dtype}, as {side} is, float8_e4m3fn, "
            "float8_e4m3fnuz or float8_e5m2."
        )
    if scale is not None and (target is None or target.dtype not in FLOAT8_DTYPES):
        raise TensorError(f"{side}_scale is given, but only a float8 {name} is scaled.")
    if scale is not None and not is_number(scale):
        fits = math.prod(scale.shape) == 1 or tuple(scale.shape) == (heads,)
        if not fits or scale.dtype not in DATA_DTYPES:
            raise TensorError(
                f"{side}_scale is {list(scale.shape)} of {scale.dtype}; it must be a number, "
                f"or a floating tensor of one element or of [{heads}]."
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
    if operands.v_weight is not None and operands.v_norm_eps is None:
        raise TensorError("v_weight is given, but v has no norm. Give v_norm_eps too.")
    if operands.v_norm_eps is not None and v is None:
        raise TensorError("v_norm_eps is given, but v is None.")
    _check_integers("slots", slots)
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
        if operands.v_weight is not None:
            _check_parameter("v_weight", operands.v_weight, v.dtype, heads, size)
    _check_target(operands, "k_cache", heads)
    _check_target(operands, "v_cache", heads)


def _check_integers(name: str, x: Any) -> None:
    if x.dtype not in POSITION_DTYPES[:2]:
        raise TensorError(f"{name} are {x.dtype}; use int64 or int32.")


def _check_cache_shape(name: str, cache: Any, heads: Sequence[int], size: int) -> None:
    if len(cache.shape) not in (3, 4) or tuple(cache.shape[-2:]) != (*heads, size):
        row = f"{heads[0] if heads else 'H'}, {size}"
        raise TensorError(
            f"{name} is {list(cache.shape)}; it must be [slots, {row}] or [pages, page_size, "
            f"{row}]. Pass a heads-first cache transposed."
        )
