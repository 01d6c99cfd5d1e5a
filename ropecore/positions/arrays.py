"""Reads lists, arrays and tensors as numpy arrays, or says why not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ropecore.errors import PromptError, show
from ropecore.limits import MAX_INTEGER, MAX_TOKENS

Array = NDArray[Any]
INT64 = np.dtype(np.int64)


def as_numbers(name: str, value: Any) -> Array:
    """`value` as an array, which may share its memory."""
    if type(value) is np.ndarray and value.dtype is INT64:
        return value
    if isinstance(value, range):
        check_size(name, (value.stop - value.start) // value.step)
    try:
        array = _convert(value)
    except (ValueError, TypeError, RuntimeError, OverflowError, MemoryError) as error:
        raise PromptError(
            f"{name} is {show(value)}; it must be a rectangular array of numbers ({error})."
        ) from None
    if array.dtype.kind not in "biuf":
        raise PromptError(f"{name} is {show(value)}; it must hold numbers below 2**63.")
    return array


def as_integers(name: str, value: Any) -> Array:
    # A processor's tensors come first: such conversions are a fifth of a short prompt's time.
    try:
        array: Array = value.numpy()
        if array.dtype is INT64:
            return array
    except (AttributeError, TypeError, RuntimeError):
        pass
    array = as_numbers(name, value)
    if array.dtype.kind == "f":
        check_size(name, array.size)
        if not ((np.abs(array) <= float(MAX_INTEGER)) & (array == np.floor(array))).all():
            raise PromptError(f"{name} is {show(array.tolist())}; it must hold whole numbers.")
        return array.astype(np.int64)
    return array


def check_size(name: str, count: int, limit: int = MAX_TOKENS) -> None:
    """A range or an expanded tensor is small, however many entries it stands for."""
    if count > limit:
        raise PromptError(f"{name} has {show(count)} entries, and the limit is {limit:,}.")


def _convert(value: Any) -> Array:
    if hasattr(value, "numpy"):
        try:
            return np.asarray(value.numpy())
        except (TypeError, RuntimeError):  # on a GPU, in bfloat16, or part of a graph
            tensor = value.detach().cpu()
            return np.asarray((tensor.double() if tensor.is_floating_point() else tensor).numpy())
    if isinstance(value, list | tuple) and value and hasattr(value[0], "numpy"):
        return np.asarray([_convert(entry) for entry in value])
    return np.asarray(value)
