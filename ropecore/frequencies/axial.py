"""`axial_spec`: the usual rotation of vision towers and diffusion transformers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

from ropecore.errors import ConfigError, show
from ropecore.frequencies.axes import chunked_axes
from ropecore.limits import MAX_AXES, MAX_HEAD_DIM
from ropecore.spec import Pairing, RotarySpec, whole


def axial_spec(
    head_dim: int,
    dims: Sequence[int],
    base: float | Sequence[float],
    *,
    pairing: Pairing,
    partial: bool = True,
) -> RotarySpec:
    """A spec with one run of pairs for each axis, whose frequencies start again from 1.

    Axis `a` rotates `dims[a]` channels, and its pair `i` has the frequency
    `base ** (-2 * i / dims[a])`. `base` is one number, or one for each axis. The channels past
    `sum(dims)` do not rotate; `partial=False` is for models in which there may be none.
    """
    head_dim = whole("head_dim", head_dim, 2, MAX_HEAD_DIM)
    if not (_is_list(dims) and 1 <= len(dims) <= MAX_AXES):
        raise ConfigError(f"dims is {show(dims)}; it must list the channels of each axis.")
    widths = [whole("An entry of dims", width, 0, MAX_HEAD_DIM) for width in dims]
    if any(width % 2 for width in widths) or not 0 < sum(widths) <= head_dim:
        raise ConfigError(
            f"The axes have {show(widths)} channels, in a head of {head_dim}. Each number must be "
            "even, and together they must fit the head."
        )
    if not partial and sum(widths) != head_dim:
        raise ConfigError(
            f"The axes have {show(widths)} channels, {sum(widths)} in all, but this model rotates "
            f"its whole head, of {head_dim}."
        )
    bases: Sequence[object] = base if _is_list(base) else [base] * len(widths)  # type: ignore[assignment]
    if len(bases) != len(widths):
        raise ConfigError(f"base has {len(bases)} entries, but there are {len(widths)} axes.")
    return RotarySpec(
        head_dim=head_dim,
        inv_freq=[
            own ** (-channel / width)
            for own, width in zip(map(_base, bases), widths, strict=True)
            for channel in range(0, width, 2)
        ],
        pairing=pairing,
        axes=chunked_axes([width // 2 for width in widths]),
        num_axes=len(widths),
    )


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def _base(value: object) -> float:
    if not (isinstance(value, numbers.Real) and 1 < float(value) < math.inf):
        raise ConfigError(f"base holds {show(value)}; it must be a finite number above 1.")
    return float(value)
