"""`AxialInputs`: the grids and lengths that the `axial_input_positions` hook sees."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ropecore.config.view import REQUIRED, Required
from ropecore.errors import PromptError, did_you_mean, show
from ropecore.limits import MAX_AXIAL_TOKENS, MAX_GRIDS, MAX_INTEGER, MAX_ITEMS, MAX_TOKENS
from ropecore.positions.arrays import Array, as_integers, as_numbers, check_size

T = TypeVar("T")
D = TypeVar("D")


class Grid(NamedTuple):
    """The size of one image or video, in the tokens that the attention sees."""

    frames: int
    rows: int
    columns: int

    @property
    def size(self) -> int:
        return self.frames * self.rows * self.columns

    @property
    def modality(self) -> str:
        return "image" if self.frames == 1 else "video"

    def indices(self) -> tuple[Array, Array, Array]:
        """Each token's frame, row and column, as three small arrays that broadcast to the grid."""
        check_token_count(self.size, "The inputs describe")
        frames, rows, columns = map(np.arange, self)
        return frames[:, None, None], rows[None, :, None], columns[None, None, :]


class AxialInputs:
    """What the caller passed to `Model.axial_positions`.

    Each getter checks its input, and raises a `PromptError` if it is malformed, or is absent and
    has no `default`. None counts as absent. An input that no getter has read by the time of
    `AxialBuilder.build` is refused, so that none is dropped in silence.
    """

    def __init__(self, given: Mapping[str, Any], model: str = "This model") -> None:
        self._given = {name: value for name, value in given.items() if value is not None}
        self._model = model
        self._asked: dict[str, None] = {}  # an ordered set

    def grids(
        self, default: D | Required = REQUIRED, *, at_most: int | None = None
    ) -> list[Grid] | D:
        """`grid_thw`: one or more images or videos."""
        grids = self._get("grid_thw", default, _grids)
        if at_most is not None and isinstance(grids, list) and len(grids) > at_most:
            raise PromptError(
                f"grid_thw has {len(grids)} grids, but {self._model} takes at most {at_most}."
            )
        return grids

    def images(self, *, at_most: int | None = None) -> list[Grid]:
        """`grid_thw`, for a model that takes no videos."""
        grids: list[Grid] = self.grids(at_most=at_most)
        for index, grid in enumerate(grids):
            if grid.frames != 1:
                raise PromptError(
                    f"Grid {index} of grid_thw has {grid.frames} frames, but {self._model} takes "
                    "images, of one frame each."
                )
        return grids

    def grid(self) -> Grid:
        """`grid_thw`, for a model that takes exactly one image or video."""
        grids: list[Grid] = self.grids(at_most=1)
        return grids[0]

    def image(self) -> Grid:
        """`grid_thw`, for a model that takes exactly one image."""
        return self.images(at_most=1)[0]

    def integer(
        self,
        name: str,
        default: D | Required = REQUIRED,
        *,
        minimum: int = 0,
        maximum: int = MAX_TOKENS,
    ) -> int | D:
        """A whole number, such as `text_length` or `start_frame`."""
        return self._get(name, default, lambda v: _integers(name, v, 1, minimum, maximum)[0])

    def integers(
        self,
        name: str,
        default: D | Required = REQUIRED,
        *,
        count: int | None = None,
        minimum: int = 0,
        maximum: int = MAX_TOKENS,
    ) -> list[int] | D:
        """A list of whole numbers, `count` of them if that is given."""
        return self._get(name, default, lambda v: _integers(name, v, count, minimum, maximum))

    def number(self, name: str, default: D | Required = REQUIRED) -> float | D:
        """A finite number above 0, such as `fps`."""
        return self._get(name, default, lambda value: _number(name, value))

    def flag(self, name: str, default: D | Required = REQUIRED) -> bool | D:
        return self._get(name, default, lambda value: bool(_integers(name, value, 1, 0, 1)[0]))

    def array(self, name: str, default: D | Required = REQUIRED) -> Array | D:
        """Finite numbers in any shape, as int64 or float64: ids that the caller chooses."""
        return self._get(name, default, lambda value: _finite(name, value))

    def ignore(self, *names: str) -> None:
        """Accept inputs that the model takes, but that do not move this layer's tokens."""
        self._asked.update(dict.fromkeys(names))

    def check_all_read(self) -> None:
        for name in self._given:
            if name not in self._asked:
                taken = ", ".join(self._asked) or "none"
                raise PromptError(
                    f"{self._model} has no use for the input {show(name)} here."
                    f"{did_you_mean(name, self._asked)} It takes {taken}."
                )

    def _get(self, name: str, default: D | Required, convert: Callable[[Any], T]) -> T | D:
        self.ignore(name)
        if name in self._given:
            return convert(self._given[name])
        if isinstance(default, Required):
            given = f"only {show(list(self._given))}" if self._given else "no inputs"
            raise PromptError(f"{self._model} needs the input {name}, and was given {given}.")
        return default


def check_token_count(count: int, what: str) -> None:
    if count > MAX_AXIAL_TOKENS:
        raise PromptError(
            f"{what} {count:,} tokens, and the limit is {MAX_AXIAL_TOKENS:,}. Are the sizes in "
            "pixels? They must be in tokens."
        )


def _grids(value: Any) -> list[Grid]:
    array = as_integers("grid_thw", value)
    if array.ndim not in (1, 2) or array.shape[-1] != 3 or not array.size or array.dtype == bool:
        raise PromptError(
            f"grid_thw is {show(value)}; it must hold [frames, rows, columns] for each image or "
            "video, and at least one."
        )
    check_size("grid_thw", array.size // 3, MAX_GRIDS)
    grids = [Grid(*sizes) for sizes in array.reshape(-1, 3).tolist()]
    for index, grid in enumerate(grids):
        if min(grid) < 1:
            raise PromptError(
                f"Grid {index} of grid_thw is {list(grid)}; sizes must be at least 1."
            )
    check_token_count(sum(grid.size for grid in grids), "grid_thw describes")
    return grids


def _integers(name: str, value: Any, count: int | None, minimum: int, maximum: int) -> list[int]:
    array = as_integers(name, value)
    check_size(name, array.size, MAX_ITEMS)
    numbers: list[int] = array.ravel().tolist()
    fits = array.ndim <= 1 and count in (None, len(numbers))
    if array.dtype == bool and (minimum, maximum) != (0, 1):
        fits = False
    if not (fits and all(minimum <= number <= maximum for number in numbers)):
        kind = {None: "whole numbers", 1: "one whole number"}.get(count, f"{count} whole numbers")
        raise PromptError(f"{name} is {show(value)}; it must be {kind}, {minimum} to {maximum}.")
    return numbers


def _number(name: str, value: Any) -> float:
    array = _finite(name, value)
    if array.size != 1 or array.item() <= 0:
        raise PromptError(f"{name} is {show(value)}; it must be one number above 0.")
    return float(array.item())


def _finite(name: str, value: Any) -> Array:
    array = as_numbers(name, value)
    check_size(name, array.size)
    wide = array.astype(np.float64)
    if not (np.abs(wide) < MAX_INTEGER).all():
        raise PromptError(f"{name} is {show(value)}; it must hold finite numbers below 2**53.")
    return wide if array.dtype.kind == "f" else array.astype(np.int64)
