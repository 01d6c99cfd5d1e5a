"""How a check fails: with the first wrong token or channel, and both values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ropecore.errors import RopeError

# Reference code computes its angles in float32, and vectors hold six decimals.
ROTATION_TOLERANCE = 2e-4


class Failure(Exception):
    """The plugin does not conform."""


class Skip(Exception):
    """The check has nothing to compare with."""


@contextmanager
def about(where: str) -> Iterator[None]:
    """Say where a failure inside the block arose. An error from the plugin is a failure too."""
    prefix = where and f"{where}: "
    try:
        yield
    except Failure as failure:
        raise Failure(f"{prefix}{failure}") from None
    except RopeError as error:
        raise Failure(f"{prefix}{type(error).__name__}: {error}") from error


def layer_name(layer: int | str | None) -> str:
    return "all layers" if layer is None else f"layer {layer!r}"


def expect_positions(got: Any, want: Any, source: str, first_token: int = 0) -> None:
    """Compare `[axes, tokens]`. `source` completes "is 3, but ... 4"."""
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        raise Failure(f"the shape is {list(got.shape)}, but {source} {list(want.shape)}.")
    exact = got.dtype.kind == want.dtype.kind == "i"
    wrong = got != want if exact else ~np.isclose(got, want, rtol=1e-6, atol=1e-5)
    if wrong.any():
        token, axis = np.argwhere(wrong.T)[0]
        raise Failure(
            f"token {first_token + token}, axis {axis} is {got[axis, token]}, but {source} "
            f"{want[axis, token]}. All its axes: {got[:, token].tolist()} against "
            f"{want[:, token].tolist()}."
        )


def expect_rotation(got: Any, want: Any, source: str) -> None:
    """Compare `[tokens, channels]`."""
    got, want = np.asarray(got), np.asarray(want)
    wrong = ~(np.abs(got - want) <= ROTATION_TOLERANCE)
    if wrong.any():
        token, channel = np.argwhere(wrong)[0]
        raise Failure(
            f"token {token}, channel {channel} is {got[token, channel]:.6f}, but {source} "
            f"{want[token, channel]:.6f}. {wrong.sum()} of {wrong.size} values differ."
        )


def expect_number(name: str, got: float | None, want: float, source: str) -> None:
    tolerance = 0 if isinstance(got, int) else 1e-4 + 1e-6 * abs(want)
    if got is None or not abs(got - want) <= tolerance:
        raise Failure(f"{name} is {got}, but {source} {want}.")
