"""cos and sin as tensors, for callers that rotate for themselves."""

import torch
from torch import Tensor

from ropecore.errors import TensorError, show
from ropecore.kernels.angles import CosSin, pair_cos_sin
from ropecore.kernels.norm import exact_dtype
from ropecore.kernels.operands import Operands, Options
from ropecore.kernels.reference import join_pairs, split_pairs
from ropecore.kernels.shapes import (
    check_is_tensor,
    check_position_dtype,
    checked_flag,
    sequence_length,
)
from ropecore.ops import autograd
from ropecore.ops.operators import is_sharded
from ropecore.spec import RotarySpec, has_one_angle_per_pair

_PACKED = torch.float4_e2m1fn_x2


def cos_sin(
    spec: RotarySpec, text: str, positions: Tensor, dtype: torch.dtype, per_pair: bool
) -> tuple[Tensor, Tensor]:
    if is_sharded(positions):
        from ropecore.ops import sharding

        return sharding.cos_sin(
            spec, positions, lambda fixed, local: cos_sin(fixed, text, local, dtype, per_pair)
        )
    check_is_tensor("positions", positions)
    check_position_dtype(positions.dtype)
    if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point) or dtype == _PACKED:
        raise TensorError(f"dtype is {show(dtype)}; cos and sin need a floating torch.dtype.")
    if checked_flag("per_pair", per_pair) and not has_one_angle_per_pair(spec):
        raise TensorError("The two channels of a pair have different angles here: drop per_pair.")
    shape = list(positions.shape)
    if positions.dim() == 1 or (positions.dim() == 2 and spec.num_axes == 1):
        positions = positions.unsqueeze(0)
    if positions.dim() not in (2, 3) or positions.shape[0] not in (1, spec.num_axes):
        raise TensorError(
            f"positions are {shape}; they must be [T], [{spec.num_axes}, T] or "
            f"[{spec.num_axes}, B, T]."
        )

    if spec.depends_on_length and not (positions.is_cpu and autograd.is_plain([positions])):
        # Reading the length here would wait for a GPU, or freeze a trace at its example's.
        values = _from_unit_vectors(spec, text, positions, dtype)
    else:
        if spec.depends_on_length and positions.numel():
            spec = spec.at_length(sequence_length(positions.max().item()))
        by_token = positions.expand(spec.num_axes, *positions.shape[1:]).movedim(0, -1)
        values = pair_cos_sin(spec, by_token, dtype)
    if per_pair:
        return values.cos_1, values.sin_1
    return join_pairs(spec, values.cos_1, values.cos_2), join_pairs(
        spec, values.sin_1, values.sin_2
    )


def _from_unit_vectors(
    spec: RotarySpec, text: str, positions: Tensor, dtype: torch.dtype
) -> CosSin:
    """Rotate two heads: one that is 1 in the pairs' first channels, and one in their second."""
    unit = torch.eye(2, dtype=exact_dtype(dtype), device=positions.device)
    first, second = (row[:, None].expand(2, len(spec.inv_freq)) for row in unit)
    stop = spec.offset + spec.rotary_dim
    units = torch.nn.functional.pad(
        join_pairs(spec, first, second), (spec.offset, spec.head_dim - stop)
    )
    units = units.expand(*positions.shape[1:], -1, -1).contiguous()
    turned, _ = autograd.outputs(spec, Options(text), Operands(positions, units))
    first, second = split_pairs(spec, turned[..., spec.offset : stop].to(dtype))
    values = first[..., 0, :], -first[..., 1, :], second[..., 1, :], second[..., 0, :]
    return CosSin(*[each.contiguous() for each in values])
