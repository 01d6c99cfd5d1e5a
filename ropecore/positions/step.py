"""`step_positions`: the positions of one engine step, over many requests."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ropecore.errors import PromptError, show
from ropecore.limits import MAX_INTEGER, MAX_ITEMS, MAX_TOKENS
from ropecore.positions.arrays import Array, as_integers, check_size
from ropecore.positions.result import Positions, as_tensor

if TYPE_CHECKING:
    import torch


def step_positions(positions: Iterable[Positions], starts: Any, stops: Any) -> torch.Tensor:
    """`positions[i].slice(starts[i], stops[i])` for each request, joined as `[axes, tokens]`.

    Requests that are past their prompt are computed all at once. Each of the others costs one
    copy. With no requests, the result is `[1, 0]`.
    """
    try:
        positions = list(islice(positions, MAX_ITEMS + 1))
        packed = b"".join([each._summary or each._summarize() for each in positions])
    except (AttributeError, TypeError, OverflowError):
        raise PromptError(f"positions is {show(positions)}; it must list Positions.") from None
    check_size("positions", len(positions), MAX_ITEMS)
    placed, following, axes, float_bytes = np.frombuffer(packed).reshape(-1, 4).T
    starts, stops = _ranges(starts, stops, len(placed))
    if not len(placed):
        return as_tensor(np.zeros((1, 0), np.int64))
    if np.count_nonzero(axes != axes[0]):
        counts = np.unique(axes).astype(int).tolist()
        raise PromptError(f"The requests of one step have different numbers of axes: {counts}.")

    lengths = stops - starts
    ends = lengths.cumsum()
    begins = ends - lengths
    past = starts - placed.astype(np.int64)  # how far each range starts after its prompt
    size = int(float_bytes[float_bytes.argmax()])
    ids = np.empty((int(axes[0]), ends[-1]), f"f{size}" if size else np.int64)
    decoded = np.arange(ends[-1]) + (past - begins).repeat(lengths)
    ids[:] = decoded + (following if size else following.astype(np.int64)).repeat(lengths)
    for i in (past < 0).nonzero()[0].tolist():
        positions[i]._copy_placed(ids[:, begins[i] : ends[i]], starts.item(i), stops.item(i))
    return as_tensor(ids)


def _ranges(starts: Any, stops: Any, count: int) -> tuple[Array, Array]:
    starts, stops = _indices("starts", starts, count), _indices("stops", stops, count)
    wrong = (starts < 0) | (stops < starts) | (stops >= MAX_INTEGER)
    if np.count_nonzero(wrong):
        i = wrong.argmax()
        raise PromptError(
            f"Request {i} asks for tokens {starts[i]} to {stops[i]}: need 0 <= start <= stop."
        )
    if (total := (stops - starts).sum(dtype=np.float64)) > MAX_TOKENS:
        raise PromptError(f"The step has {total:,.0f} tokens, and the limit is {MAX_TOKENS:,}.")
    return starts, stops


def _indices(name: str, value: Any, count: int) -> Array:
    array = as_integers(name, value)
    if array.shape != (count,):
        raise PromptError(f"{name} has the shape {list(array.shape)}, for {count} requests.")
    return array.astype(np.int64, copy=False)
