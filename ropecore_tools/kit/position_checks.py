"""Checks of a plugin's positions, and of what engines and trainers do with them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import get_args

import torch

from ropecore.errors import PromptError
from ropecore.model import Model
from ropecore.positions.result import Positions
from ropecore_tools.kit import prompts
from ropecore_tools.kit.compare import Failure, about, expect_number, expect_positions
from ropecore_tools.kit.vectors import TOKEN_TYPES, Case, Sample

_SOURCE = "the vectors have"
_DECODED = 3


def _each_case(check: Callable[[Model, Case], None]) -> Callable[[Sample], None]:
    @wraps(check)
    def over_sample(sample: Sample) -> None:
        model = sample.load()
        for case in sample.cases:
            with about(f"case {case.name}"):
                check(model, case)

    return over_sample


@_each_case
def position_shapes(model: Model, case: Case) -> None:
    """Positions are `[axes, tokens]`, with the axes of the specs and of the vectors."""
    expect_number("the specs' number of axes", model.num_axes, len(case.positions), _SOURCE)
    model.positions(**case.arguments())  # The core compares the result's shape with the specs.


@_each_case
def positions(model: Model, case: Case) -> None:
    """Positions match the vectors, with token types and without."""
    _expect_ids(model, case)


def expect_case(model: Model, case: Case) -> None:
    """Compare all that the case holds."""
    _expect_decoding(_expect_ids(model, case), case)


def untyped(case: Case) -> prompts.Arguments:
    return case.arguments() | {TOKEN_TYPES: None}


def _expect_ids(model: Model, case: Case) -> Positions:
    whole = model.positions(**case.arguments())
    expect_positions(whole.ids, case.positions, _SOURCE)
    with about(f"without {TOKEN_TYPES}"):
        expect_positions(model.positions(**untyped(case)).ids, case.positions, _SOURCE)
    return whole


def _expect_decoding(whole: Positions, case: Case) -> None:
    if case.delta is not None:
        expect_number("delta", whole.delta, case.delta, _SOURCE)
    if (want := case.decode_positions) is not None:
        length = len(whole)
        expect_positions(whole.slice(length, length + want.shape[1]), want, _SOURCE, length)


@_each_case
def chunks(model: Model, case: Case) -> None:
    """Chunks of any size join to the whole, past the prompt's end too."""
    whole = model.positions(**case.arguments())
    end = len(whole) + _DECODED
    want = torch.cat([whole.ids, whole.slice(len(whole), end)], dim=1)
    for size in (1, 5, end):
        parts = [whole.slice(start, min(start + size, end)) for start in range(0, end, size)]
        with about(f"in chunks of {size}"):
            expect_positions(torch.cat(parts, dim=1), want, "the whole has")


@_each_case
def decoding(model: Model, case: Case) -> None:
    """Decoded tokens sit where the vectors say, and where a longer prefill puts them."""
    whole = model.positions(**case.arguments())
    _expect_decoding(whole, case)
    if case.decode_positions is None:
        longer = model.positions(**prompts.continued(case, _DECODED))
        expect_positions(whole.slice(0, len(whole) + _DECODED), longer.ids, "a longer prefill has")


def batches(sample: Sample) -> None:
    """Padded and packed batches, with flat media lists, equal their rows."""
    model = sample.load()
    text = [case for case in sample.cases if not case.inputs.keys() - {TOKEN_TYPES}]
    groups: dict[str, list[Case]] = {}
    for case in sample.cases:
        groups.setdefault(repr(prompts.options(case)), list(text)).append(case)
    for group in groups.values():
        rows = [*group, *group[::-1]]
        alone = [model.positions(**case.arguments()) for case in rows]
        for packing in get_args(prompts.Packing):
            with about(f"cases {packing}"):
                arguments, places = prompts.batch(rows, packing)
                ids, deltas = model.batch_positions(**arguments)
                for case, own, (row, columns) in zip(rows, alone, places, strict=True):
                    with about(f"case {case.name}, in row {row}"):
                        expect_positions(ids[:, row, columns], own.ids, "alone it has")
                        if len(deltas) > 1:
                            expect_number("delta", deltas[row].item(), own.delta, "alone it is")


def damaged_prompts(sample: Sample) -> None:
    """Tokens and grids that disagree raise `PromptError`, and so does a missing value."""
    # Plugins whose vectors are in format 1 were never asked about a stray placeholder.
    _each_case(partial(_expect_refusals, stray=bool(sample.specs)))(sample)


def _expect_refusals(model: Model, case: Case, stray: bool) -> None:
    whole = model.positions(**case.arguments())
    for damage, arguments in prompts.damaged(case, whole, stray):
        with about(f"the prompt {damage}"), suppress(PromptError):
            model.positions(**arguments)
            raise Failure("it gave positions, but must raise PromptError.")
    for name in prompts.media_inputs(case):
        with about(f"the prompt without {name}, with no PromptError"), suppress(PromptError):
            ids = model.positions(**case.arguments() | {name: None}).ids
            expect_positions(ids, whole.ids, "with it, it is")
