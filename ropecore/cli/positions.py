"""`ropecore positions`: where a prompt's tokens sit."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ropecore.cli import options
from ropecore.cli.output import Report, cell, count, table
from ropecore.cli.prompts import Placed, place_sequences, read_prompt
from ropecore.errors import PromptError

if TYPE_CHECKING:
    from ropecore.model import Model
    from ropecore.positions.result import Positions

SUMMARY = "show a prompt's segments and positions"
HELP = """\
examples:
  ropecore positions config.json inputs.json
  ropecore positions config.json inputs.json --tokens --plot positions.png
  echo '{"input_ids": [1, 2, 3]}' | ropecore positions config.json - --json

INPUTS holds one object: input_ids, and the processor's other outputs under their own names."""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("inputs", metavar="INPUTS", help="a JSON file, or - for standard input")
    options.add_plot(parser, "each axis against the token index")
    parser.add_argument("--tokens", action="store_true", help="add a row for each token")
    parser.add_argument(
        "--sequence",
        metavar="N",
        type=int,
        help="the sequence to show, from 0, where INPUTS is a batch or a packed row",
    )


def run(args: argparse.Namespace) -> Report:
    model = options.load_model(args)
    token_ids, positions = _chosen(place_sequences(model, read_prompt(args.inputs)), args.sequence)
    data = _describe(token_ids, positions)
    if args.plot:
        from ropecore.cli.plots import plot_positions

        plot_positions(model.architecture, positions, args.plot)
    return Report(data, list(_lines(model, data, args.tokens)))


def _chosen(sequences: list[Placed], index: int | None) -> Placed:
    if not sequences:
        raise PromptError("The prompt has no tokens: input_ids is empty, or all of it is padding.")
    if index is None and len(sequences) == 1:
        index = 0
    if index is None or not 0 <= index < len(sequences):
        raise PromptError(
            f"The inputs hold {count(len(sequences), 'sequence')}. Choose one with --sequence, "
            f"from 0 to {len(sequences) - 1}."
        )
    return sequences[index]


def _describe(token_ids: list[int], positions: Positions) -> dict[str, Any]:
    rows = positions.ids.tolist()
    return {
        "num_axes": len(rows),
        "next_position": positions.next_position,
        "delta": positions.delta,
        "segments": [
            {
                "modality": modality,
                "start": start,
                "stop": stop,
                "min": [min(row[start:stop]) for row in rows],
                "max": [max(row[start:stop]) for row in rows],
            }
            for modality, start, stop in positions.segments
        ],
        "input_ids": token_ids,
        "positions": rows,
        "future": positions.slice(len(positions), positions._placed).tolist(),
    }


def _lines(model: Model, data: dict[str, Any], with_tokens: bool) -> Iterator[str]:
    summary = [
        ("architecture", model.architecture),
        ("tokens", len(data["input_ids"])),
        ("next position", data["next_position"]),
        ("delta", data["delta"]),
    ]
    if planned := len(data["future"][0]):
        summary.insert(2, ("placed ahead", f"{count(planned, 'token')} to be generated"))
    yield from table(summary)

    axes = [f"axis {axis}" for axis in range(data["num_axes"])]
    rows: list[list[object]] = [["segment", "tokens", "count", *axes]]
    for each in data["segments"]:
        start, stop = each["start"], each["stop"]
        extents = map(_extent, each["min"], each["max"])
        rows.append([each["modality"], _extent(start, stop - 1), stop - start, *extents])
    yield from ("", *table(rows))

    if with_tokens:
        rows = [["token", "id", "segment", *axes]]
        for each in data["segments"]:
            for token in range(each["start"], each["stop"]):
                column = [row[token] for row in data["positions"]]
                rows.append([token, data["input_ids"][token], each["modality"], *column])
        yield from ("", *table(rows))


def _extent(low: float, high: float) -> str:
    return cell(low) if low == high else f"{cell(low)}..{cell(high)}"
