"""Positions, packed to travel from a model to its attention in place of cos and sin.

They keep the tables' token dimensions, so the model may join, split and move them as it would the
tables. They are float32 bits in an int32 tensor: mixed precision would round a floating one.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from ropecore import Rotary

Kind = Literal["cos", "sin", "complex"]
KINDS: tuple[Kind, ...] = ("cos", "sin", "complex")


def pack(positions: Tensor) -> Tensor:
    """From `[tokens, axes]`."""
    return positions.detach().float().view(torch.int32)


def unpack(packed: Tensor) -> Tensor:
    """As `[axes, tokens]`."""
    return packed.view(torch.float32).reshape(-1, packed.shape[-1]).T


def parts(value: object) -> tuple[Any, ...]:
    """A model passes one table, or several in a tuple or a list."""
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def is_packed(value: object, axes: int) -> bool:
    if not isinstance(value, Tensor | tuple | list):
        return False
    found = parts(value)
    return bool(found) and all(
        isinstance(x, Tensor) and x.dtype == torch.int32 and x.dim() > 1 and x.shape[-1] == axes
        for x in found
    )


def table(rotary: Rotary, packed: Tensor, kind: Kind) -> Tensor:
    """What the model would have made for these positions."""
    cos, sin = rotary.cos_sin(unpack(packed), per_pair=kind == "complex")
    values = torch.complex(cos, sin) if kind == "complex" else cos if kind == "cos" else sin
    return values.reshape(*packed.shape[:-1], values.shape[-1])


def tables(rotary: Rotary, value: Any, kinds: Sequence[Kind]) -> Any:
    made = tuple(table(rotary, x, kind) for x, kind in zip(parts(value), kinds, strict=True))
    return made[0] if isinstance(value, Tensor) else made
