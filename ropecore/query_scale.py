"""`QueryScale`: a factor on the queries that grows with their position."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ropecore.errors import ConfigError, show
from ropecore.limits import MAX_INTEGER
from ropecore.spec import finite, whole

if TYPE_CHECKING:
    from torch import Tensor

_CURVES: dict[str, Callable[[Tensor, int, float], Tensor]] = {
    # Integer division, so that each step falls on the right token past float32's 2**24.
    "steps": lambda n, length, strength: 1 + strength * (n // length).float().log1p(),
    "log": lambda n, length, strength: 1 + strength * (n.float() / length).clamp(min=1).log(),
    "power": lambda n, length, strength: (1 + n.float() / length) ** strength,
}


@dataclass(frozen=True)
class QueryScale:
    """How a layer scales its queries. With `x = (position + offset) / length`, the curves are:

    - "steps": `1 + strength * log(1 + floor(x))`
    - "log": `1 + strength * log(max(x, 1))`
    - "power": `(1 + x) ** strength`
    """

    curve: Literal["steps", "log", "power"]
    length: int
    strength: float
    offset: int = 0

    def __post_init__(self) -> None:
        if self.curve not in list(_CURVES):
            raise ConfigError(f"curve is {show(self.curve)}; use one of {', '.join(_CURVES)}.")
        vars(self).update(
            length=whole("length", self.length, 1, MAX_INTEGER),
            strength=finite("strength", self.strength),
            offset=whole("offset", self.offset, 0, MAX_INTEGER),
        )

    def __call__(self, positions: Tensor) -> Tensor:
        """float32 factors, in the shape of `positions` and on their device."""
        if not positions.is_floating_point():
            positions = positions.long()
        elif positions.element_size() < 4:
            positions = positions.float()
        # Padding may sit below 0, where a logarithm would put NaN into the batch.
        counts = (positions + self.offset).clamp(min=0)
        return _CURVES[self.curve](counts, self.length, self.strength)
