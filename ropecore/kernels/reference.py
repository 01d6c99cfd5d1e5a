"""The rotation in plain torch: the fast kernels' reference, and the kernel for other devices."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ropecore.errors import TensorError, show
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import Geometry
from ropecore.kernels.phase import FRACTION_BITS, fixed_point_turns
from ropecore.kernels.shapes import check_is_tensor, check_position_dtype, sequence_length
from ropecore.spec import RotarySpec, channels

# Other devices may lack float64, and take the fixed-point route to the same accuracy.
FLOAT64_DEVICES = ("cpu", "cuda", "meta")


def prepare(spec: RotarySpec, geometry: Geometry) -> Launch:
    tokens = (geometry.batch, geometry.tokens)
    exact = torch.float64 if geometry.dtype == torch.float64 else torch.float32
    first, second = channels(spec)

    def launch(positions: Tensor, q: Tensor, k: Tensor, q_out: Tensor, k_out: Tensor) -> None:
        positions = positions.as_strided((spec.num_axes, *tokens), geometry.position_strides)
        cos_1, sin_1, cos_2, sin_2 = (x.unsqueeze(2) for x in _waves(spec, positions, exact))
        into_1, into_2 = (sin_2, -sin_1) if geometry.transpose else (-sin_1, sin_2)
        for operand, x, out in ((geometry.q, q, q_out), (geometry.k, k, k_out)):
            shape = (*tokens, operand.heads, spec.head_dim)
            x, out = (
                x.as_strided(shape, operand.strides),
                out.as_strided(shape, operand.out_strides),
            )
            x_1, x_2 = x[..., first].to(exact), x[..., second].to(exact)
            rotated = x_1 * cos_1 + x_2 * into_1, x_2 * cos_2 + x_1 * into_2
            if not geometry.in_place and spec.rotary_dim < spec.head_dim:
                out.copy_(x)
            out[..., first], out[..., second] = rotated

    return launch


def cos_sin(
    spec: RotarySpec,
    positions: Tensor,
    dtype: torch.dtype,
    per_pair: bool,
    waves: Callable[[Tensor], tuple[Tensor, ...]] | None = None,
) -> tuple[Tensor, Tensor]:
    """`waves` stands in for `_waves` where the largest position cannot be read here."""
    check_is_tensor("positions", positions)
    check_position_dtype(positions.dtype)
    if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise TensorError(f"dtype is {show(dtype)}; cos and sin need a floating torch.dtype.")
    if per_pair and spec.second_axes is not None:
        raise TensorError("The two channels of a pair have different angles here: drop per_pair.")
    shape = list(positions.shape)
    if positions.dim() == 1 or (positions.dim() == 2 and spec.num_axes == 1):
        positions = positions.unsqueeze(0)
    if positions.dim() not in (2, 3) or positions.shape[0] not in (1, spec.num_axes):
        raise TensorError(
            f"positions are {shape}; they must be [T], [{spec.num_axes}, T] or "
            f"[{spec.num_axes}, B, T]."
        )
    if waves is None and spec.depends_on_length and positions.numel():
        spec = spec.at_length(sequence_length(positions.max().item()))
    positions = positions.expand(spec.num_axes, *positions.shape[1:])
    cos_1, sin_1, cos_2, sin_2 = (
        _waves(spec, positions, dtype) if waves is None else waves(positions)
    )
    if per_pair:
        return cos_1, sin_1
    dim = -2 if spec.pairing == "half" else -1
    cos, sin = torch.stack((cos_1, cos_2), dim), torch.stack((sin_1, sin_2), dim)
    return cos.flatten(-2), sin.flatten(-2)


def _waves(spec: RotarySpec, positions: Tensor, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """cos and sin for the pairs' first channels, then for their second, each [*tokens, pairs]."""

    def along(axes: Sequence[int]) -> tuple[Tensor, Tensor]:
        angles = _angles(positions.movedim(0, -1)[..., list(axes)], spec.inv_freq)
        return (angles.cos() * spec.scale).to(dtype), (angles.sin() * spec.scale).to(dtype)

    first = along(spec.axes)
    return *first, *(first if spec.second_axes is None else along(spec.second_axes))


def _angles(positions: Tensor, inv_freq: Sequence[float]) -> Tensor:
    if positions.device.type in FLOAT64_DEVICES:
        return positions.double() * positions.new_tensor(inv_freq, dtype=torch.float64)

    def phase(steps: Tensor, fraction_bits: int) -> Tensor:
        turns = fixed_point_turns(inv_freq, fraction_bits)
        return steps.long() * positions.new_tensor(turns, dtype=torch.int64)

    radians = math.tau / 2**32
    if not positions.is_floating_point():
        return (phase(positions, 0) >> 32).float() * radians
    fraction = positions.frac()
    total = phase(positions, 0) + phase(fraction * 2.0**FRACTION_BITS, FRACTION_BITS)
    # The last term is NaN where the position is not finite, and otherwise 0.
    return (total >> 32).float() * radians + (fraction * 0).float()
