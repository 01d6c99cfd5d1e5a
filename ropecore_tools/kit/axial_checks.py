"""Checks of a vision tower or diffusion transformer.

They compare angles. How a model shares those out between positions and frequencies, and in which
order it lists its axes, is the plugin's choice.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np
import torch

from ropecore.errors import PromptError
from ropecore.model import Model
from ropecore_tools.kit.compare import Failure, about, expect_number, expect_positions, layer_name
from ropecore_tools.kit.measure import Sums, channel_stride, expected_sums, token_stride
from ropecore_tools.kit.rotation import channels
from ropecore_tools.kit.rotation_checks import distinct_layers
from ropecore_tools.kit.vectors import Sample

Inputs = dict[str, Any]
Layer = int | str | None

_SOURCE = "the vectors have"
# Vectors hold six digits.
_ROUNDING = 1e-5
# More rows than padding to a whole window could hide.
_PAST_PADDING = 60


def calls(model: Model, sample: Sample) -> Iterator[tuple[Layer, Inputs, Sums]]:
    for layer, spec in distinct_layers(model, sample):
        for inputs, sums in spec.calls if spec else ():
            yield layer, copy.deepcopy(inputs), sums


def _each_call(check: Callable[[Model, Layer, Inputs, Sums], None]) -> Callable[[Sample], None]:
    @wraps(check)
    def over_sample(sample: Sample) -> None:
        model = sample.load()
        for layer, inputs, sums in calls(model, sample):
            with about(f"{layer_name(layer)}, {', '.join(f'{k}={v}' for k, v in inputs.items())}"):
                check(model, layer, inputs, sums)

    return over_sample


@_each_call
def angles(model: Model, layer: Layer, inputs: Inputs, want: Sums) -> None:
    """Each token is turned as the vectors say."""
    expect_angles(model, layer, inputs, want)


def expect_angles(model: Model, layer: Layer, inputs: Inputs, want: Sums) -> None:
    if (spec := model._spec(layer)) is None:
        raise Failure(f"it has no rotary, but {_SOURCE} one.")
    ids = model.axial_positions(**inputs, layer=layer).ids.numpy()
    expect_number("the number of tokens", ids.shape[1], want.tokens, _SOURCE)
    expect_number("softmax_factor", spec.softmax_factor, 1.0, _SOURCE)
    found = channels(spec.at_length(ids.max() + 1))
    got, token_error, channel_error = expected_sums(found, ids)
    if got.distances != want.distances:
        raise Failure(
            f"the channels of a pair are {got.distances} apart, but {_SOURCE} {want.distances}. "
            "Are the pairing and the rotated width right?"
        )
    if (got.by_token.shape, got.by_channel.shape) != (want.by_token.shape, want.by_channel.shape):
        raise Failure(f"{_SOURCE} sums for another head_dim than {spec.head_dim}.")
    tokens = _unlike(got.by_token, want.by_token, token_error) * token_stride(want.tokens)
    wrong = _unlike(got.by_channel, want.by_channel, channel_error) * channel_stride(spec.head_dim)
    problems = []
    if len(tokens):
        stride = token_stride(want.tokens)
        first = f"token {tokens[0]}" + (f" or one of the next {stride - 1}" if stride > 1 else "")
        problems.append(
            f"{first} is the first that turns differently from the vectors. The plugin puts token "
            f"{tokens[0]} at {ids[:, tokens[0]].tolist()}."
        )
    if len(wrong):
        problems.append(
            f"{len(wrong)} of {len(got.by_channel)} compared channels differ, from channel "
            f"{wrong[0]}, on the plugin's axes {sorted(set(found.axis[wrong].tolist()))}."
        )
    if problems:
        raise Failure(" ".join(problems))


@_each_call
def repeated_calls(model: Model, layer: Layer, inputs: Inputs, want: Sums) -> None:
    """Inputs give the same positions again, as arrays or tensors too, and are left alone."""
    first = model.axial_positions(**inputs, layer=layer).ids
    kept = first.clone()
    first.add_(1)  # Shows up a plugin that hands out an array of its own again.
    for convert in (np.array, lambda value: torch.from_numpy(np.array(value))):
        given = {k: convert(v) if isinstance(v, list) else v for k, v in inputs.items()}
        again = model.axial_positions(**given, layer=layer)
        expect_positions(again.ids, kept, "the first call gave")
        for name, value in given.items():
            if not np.array_equal(value, inputs[name]):
                raise Failure(f"{name} was {inputs[name]}, and is now {value}.")


@_each_call
def damaged_inputs(model: Model, layer: Layer, inputs: Inputs, want: Sums) -> None:
    """Other grids and missing inputs raise `PromptError`, or give positions for every patch."""
    for name in inputs:
        with about(f"without {name}"), suppress(PromptError):
            model.axial_positions(**inputs | {name: None}, layer=layer)
    whole = model.axial_positions(**inputs, layer=layer)
    *grids, last = inputs.get("grid_thw") or [[]]
    for index, size in enumerate(("frame", "row", "column")[: len(last)]):
        for more in (1, _PAST_PADDING):
            larger = [each + more * (at == index) for at, each in enumerate(last)]
            with about(f"with {more} added to its {size}s"), suppress(PromptError):
                got = model.axial_positions(**inputs | {"grid_thw": [*grids, larger]}, layer=layer)
                # Some models keep their tokens for any number of frames, by merging them.
                if index and more > 1 and torch.equal(got.ids, whole.ids):
                    raise Failure("it gave the same positions, but must raise PromptError.")


def _unlike(got: Any, want: Any, error: Any) -> Any:
    return (np.abs(got - want) > error + _ROUNDING * np.abs(want)).nonzero()[0]
