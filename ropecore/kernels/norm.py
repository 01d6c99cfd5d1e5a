"""A norm and a rotation, and their gradients, as differentiable torch calls.

Tensors are `[B, T, H, D]`. `turn(x, transpose)` rotates float32 or float64 without rounding.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ropecore.kernels.operands import Norm

Turn = Callable[[Tensor, bool], Tensor]


def exact_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def norm_and_turn(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, norm: Norm, turn: Turn
) -> Tensor:
    y = x.to(exact_dtype(x.dtype))
    y, _ = _standardized(turn(y, False) if norm.after_rotation else y, norm)
    if weight is not None:
        y = y * (_by_head(weight, y) + norm.weight_offset)
    if bias is not None:
        y = y + _by_head(bias, y)
    return (y if norm.after_rotation else turn(y, False)).to(x.dtype)


def norm_and_turn_gradients(
    x: Tensor, grad: Tensor, weight: Tensor | None, bias: Tensor | None, norm: Norm, turn: Turn
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The gradients of x, the weight and the bias, given that of the result."""
    y, grad = (each.to(exact_dtype(x.dtype)) for each in (x, grad))
    y, scale = _standardized(turn(y, False) if norm.after_rotation else y, norm)
    grad = grad if norm.after_rotation else turn(grad, True)
    weight_grad = None if weight is None else _summed_to(weight, grad * y)
    bias_grad = None if bias is None else _summed_to(bias, grad)
    if weight is not None:
        grad = grad * (_by_head(weight, y) + norm.weight_offset)
    x_grad = grad - y * _mean(grad * y, norm)
    x_grad = (x_grad - _mean(grad, norm) if norm.kind == "layer" else x_grad) * scale
    return (
        (turn(x_grad, True) if norm.after_rotation else x_grad).to(x.dtype),
        weight_grad,
        bias_grad,
    )


def _standardized(x: Tensor, norm: Norm) -> tuple[Tensor, Tensor]:
    if norm.kind == "layer":
        x = x - _mean(x, norm)
    scale = (_mean(x * x, norm) + norm.eps).rsqrt()
    return x * scale, scale


def _mean(x: Tensor, norm: Norm) -> Tensor:
    # The order of a sum follows the strides, and the result must not.
    return x.contiguous().mean((-2, -1) if norm.across_heads else -1, keepdim=True)


def _by_head(parameter: Tensor, x: Tensor) -> Tensor:
    size = x.shape[-1]
    return parameter.to(x.dtype).reshape(parameter.numel() // size, size)


def _summed_to(parameter: Tensor, terms: Tensor) -> Tensor:
    shared = parameter.numel() == terms.shape[-1]
    return terms.sum((0, 1, 2) if shared else (0, 1)).reshape(parameter.shape).to(parameter.dtype)
