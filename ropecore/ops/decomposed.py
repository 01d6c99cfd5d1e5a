"""The fused operators as torch calls around `rotate`, for transforms and higher derivatives."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ropecore.kernels import reference
from ropecore.kernels.angles import pair_cos_sin
from ropecore.kernels.norm import Turn, exact_dtype, norm_and_turn, norm_and_turn_gradients
from ropecore.kernels.operands import Operands, Options
from ropecore.ops import operators
from ropecore.spec import RotarySpec


def outputs(options: Options, x: Operands, turn: Turn | None = None) -> tuple[Tensor, Tensor]:
    turn = _by_operator(options, x) if turn is None else turn
    if options.norm is None:
        return turn(x.q, options.transpose), turn(x.k, options.transpose)
    return (
        norm_and_turn(x.q, x.q_weight, x.q_bias, options.norm, turn),
        norm_and_turn(x.k, x.k_weight, x.k_bias, options.norm, turn),
    )


def results(options: Options, x: Operands) -> tuple[Tensor, ...]:
    """Those of a norm's operator, or of its backward operator."""
    if options.norm is None or x.q_grad is None:
        return outputs(options, x)
    turn = _by_operator(options, x)
    of_q = norm_and_turn_gradients(x.q, x.q_grad, x.q_weight, x.q_bias, options.norm, turn)
    of_k = norm_and_turn_gradients(x.k, x.k_grad, x.k_weight, x.k_bias, options.norm, turn)
    return operators.filled([grad for pair in zip(of_q, of_k, strict=True) for grad in pair])


def outputs_of_duals(options: Options, x: Operands) -> tuple[Tensor, Tensor]:
    """Rotate values and tangents apart: in a compiled `dual_level`, no operator sees a tangent."""
    plain = _by_operator(options, x)

    def turn(y: Tensor, transpose: bool) -> Tensor:
        value, tangent = forward_ad.unpack_dual(y)
        out = plain(value, transpose)
        return out if tangent is None else forward_ad.make_dual(out, plain(tangent, transpose))

    return outputs(options, x, turn)


def outputs_for_onnx(spec: RotarySpec, options: Options, x: Operands) -> tuple[Tensor, Tensor]:
    """No operator of ours at all. The spec must be fixed."""
    positions = x.positions.expand(spec.num_axes, -1, -1).movedim(0, -1)
    cos_sin = pair_cos_sin(spec, positions, exact_dtype(x.q.dtype), float32_trig=True)
    return outputs(
        options, x, lambda y, flag: reference.turn(spec, cos_sin, y, flag) if y.shape[2] else y
    )


def _by_operator(options: Options, x: Operands) -> Turn:
    def turn(y: Tensor, transpose: bool) -> Any:
        own = Operands(x.positions, y, operators.no_heads(y), lengths=x.lengths, peak=x.peak)
        return operators.functional(Options(options.spec, transpose=transpose), own)[0]

    return turn


def _rotate_under_vmap(
    rotate: operators.Operator, info: Any, in_dims: tuple[int | None, ...], *arguments: Any
) -> Any:
    def stacked(x: Tensor, dim: int | None) -> Tensor:
        return x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)

    positions, q, k = (stacked(x, dim) for x, dim in zip(arguments[:3], in_dims, strict=False))
    spec, length, transpose = arguments[3:]
    rows = q.shape[:2]
    if "lengths" in rotate.names:
        length = stacked(length, in_dims[4]).expand(*rows, -1).flatten(0, 1)
    elif in_dims[4] is not None:  # Each sample has its own peak.
        samples = zip(positions, q, k, length, strict=True)
        results = [rotate.op(*tensors, spec, own, transpose) for *tensors, own in samples]
        return tuple(torch.stack(parts) for parts in zip(*results, strict=True)), (0, 0)
    positions = positions.transpose(0, 1).expand(-1, *rows, -1).flatten(1, 2)
    flat = rotate.op(positions, q.flatten(0, 1), k.flatten(0, 1), spec, length, transpose)
    outs = [out.unflatten(0, rows) for out in flat]
    # What all samples share stays shared, or it could not be written back in place.
    same_angles = in_dims[0] is None and in_dims[4] is None and info.batch_size > 0
    shared = [same_angles and dim is None for dim in in_dims[1:3]]
    return (
        tuple(out[0] if same else out for out, same in zip(outs, shared, strict=True)),
        tuple(None if same else 0 for same in shared),
    )


def _norm_under_vmap(operator: operators.Operator, *arguments: Any) -> Any:
    return results(*operator.parse(arguments))


for _rotate, *_fused in operators.FUNCTIONAL:
    _rule = partial(_rotate_under_vmap, _rotate)
    torch.library.register_vmap(_rotate.op, _rule, lib=operators.LIBRARY)
    for _each in _fused:
        _rule = partial(_norm_under_vmap, _each)
        operators.LIBRARY.impl(_each.op, _rule, "FuncTorchBatchedDecomposition")
