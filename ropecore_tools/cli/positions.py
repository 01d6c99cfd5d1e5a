"""`ropecore positions`: where the tokens of a prompt, or of an image or video, sit."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ropecore.errors import PromptError, show
from ropecore.model import Model
from ropecore_tools.cli import options
from ropecore_tools.cli.output import Report, cell, count, table
from ropecore_tools.cli.prompts import Placed, place_sequences, read_inputs, read_prompt

if TYPE_CHECKING:
    from ropecore.positions.result import Positions

SUMMARY = "show the segments and positions of a prompt, or of a grid of image tokens"
HELP = """\
examples:
  ropecore positions config.json inputs.json
  ropecore positions config.json inputs.json --tokens --plot positions.png
  echo '{"input_ids": [1, 2, 3]}' | ropecore positions config.json - --json
  ropecore positions config.json --part vision --grid 1x4x6 --grid 2x4x4
  ropecore positions transformer/ --grid 64x64 --text-length 512 --plot positions.png

INPUTS holds one object: input_ids, and the processor's other outputs under their own names.
For a vision tower or a diffusion transformer it is optional, and holds grid_thw and the
model's other inputs. The flags replace its values."""

_AXIAL_FORM = 'It must hold the model\'s inputs, as in {"grid_thw": [[1, 4, 6]]}.'
_TOKEN_LABELS = {"id": "input_ids", "from": "order"}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    inputs = parser.add_argument(
        "inputs", metavar="INPUTS", help="a JSON file, or - for standard input"
    )
    inputs.required = False  # With nargs="?", no flag could stand between MODEL and INPUTS.
    options.add_plot(parser, "each axis against the token index")
    parser.add_argument("--tokens", action="store_true", help="add a row for each token")
    parser.add_argument(
        "--sequence",
        metavar="N",
        type=int,
        help="the sequence to show, from 0, where INPUTS is a batch or a packed row",
    )
    axial = parser.add_argument_group("vision towers and diffusion transformers")
    axial.add_argument(
        "--grid",
        metavar="TxHxW",
        type=_grid,
        action="append",
        help="frames, rows and columns in tokens, or HxW for an image; repeat it for several",
    )
    axial.add_argument("--text-length", metavar="N", type=int, help="the number of text tokens")
    axial.add_argument(
        "--input",
        metavar="NAME=JSON",
        type=_named_value,
        action="append",
        default=[],
        help="another input of the model, such as fps=24",
    )
    axial.add_argument("--layer", help="an index or a spec's name, where layers differ")


def run(args: argparse.Namespace) -> Report:
    model = options.load_model(args)
    flags = {"grid_thw": args.grid, "text_length": args.text_length, "layer": args.layer}
    flags = {name: value for name, value in flags.items() if value is not None} | dict(args.input)
    is_axial = model._plugin.claim.capability == "axial"
    if is_axial:
        positions = _place_axial(model, args, flags)
        data = _describe_axial(positions)
    else:
        token_ids, positions = _place_prompt(model, args, flags)
        data = _describe_prompt(token_ids, positions)
    if args.plot:
        from ropecore_tools.cli.plots import plot_positions

        plot_positions(model.architecture, positions, args.plot, with_delta=not is_axial)
    return Report(data, list(_lines(model, data, args.tokens)))


def _grid(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,18}([x,]\d{1,18}){1,2}", text):
        raise argparse.ArgumentTypeError(f"{show(text)} must be TxHxW or HxW, such as 1x4x6")
    return [1, *map(int, re.split("[x,]", text))][-3:]


def _named_value(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError(
            f"{show(text)} must be NAME=JSON, such as fps=24 or merge_sizes=[2,1]"
        ) from None


def _place_axial(model: Model, args: argparse.Namespace, flags: dict[str, Any]) -> Positions:
    if args.sequence is not None:
        raise PromptError(f"--sequence is for prompts, and {model.architecture} takes grids.")
    given = ({} if args.inputs is None else read_inputs(args.inputs, _AXIAL_FORM)) | flags
    if not given:
        raise PromptError(f"Give {model.architecture} its inputs, as in --grid 1x4x6.")
    layer = given.pop("layer", None)
    if isinstance(layer, str) and layer not in model.specs and re.fullmatch(r"\d{1,9}", layer):
        layer = int(layer)
    if not isinstance(layer, int | str | None):
        raise PromptError(f"layer is {show(layer)}; it must be an index or a spec's name.")
    return model.axial_positions(**given, layer=layer)


def _place_prompt(model: Model, args: argparse.Namespace, flags: dict[str, Any]) -> Placed:
    if flags or args.inputs is None:
        raise PromptError(
            f"{model.architecture} takes a prompt, as the file INPUTS. --grid, --text-length, "
            "--input and --layer are for vision towers (--part vision) and diffusion transformers."
        )
    return _chosen(place_sequences(model, read_prompt(args.inputs)), args.sequence)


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


def _describe_prompt(token_ids: list[int], positions: Positions) -> dict[str, Any]:
    return _describe(positions) | {
        "next_position": positions.next_position,
        "delta": positions.delta,
        "input_ids": token_ids,
        "future": positions.slice(len(positions), positions._placed).tolist(),
    }


def _describe_axial(positions: Positions) -> dict[str, Any]:
    windows = {"order": positions.order, "window_bounds": positions.window_bounds}
    lists = {name: None if each is None else each.tolist() for name, each in windows.items()}
    return _describe(positions) | lists


def _describe(positions: Positions) -> dict[str, Any]:
    rows = positions.ids.tolist()
    return {
        "num_axes": len(rows),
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
        "positions": rows,
    }


def _lines(model: Model, data: dict[str, Any], with_tokens: bool) -> Iterator[str]:
    summary = [("architecture", model.architecture), ("tokens", len(data["positions"][0]))]
    if "future" in data:
        if planned := len(data["future"][0]):
            summary.append(("placed ahead", f"{count(planned, 'token')} to be generated"))
        summary += [("next position", data["next_position"]), ("delta", data["delta"])]
    elif data["window_bounds"]:
        summary.append(("windows", len(data["window_bounds"]) - 1))
    yield from table(summary)

    axes = [f"axis {axis}" for axis in range(data["num_axes"])]
    rows: list[list[object]] = [["segment", "tokens", "count", *axes]]
    for each in data["segments"]:
        start, stop = each["start"], each["stop"]
        extents = map(_extent, each["min"], each["max"])
        rows.append([each["modality"], _extent(start, stop - 1), stop - start, *extents])
    yield from ("", *table(rows))

    if with_tokens:
        labels = {name: data[key] for name, key in _TOKEN_LABELS.items() if data.get(key)}
        rows = [["token", *labels, "segment", *axes]]
        for each in data["segments"]:
            for token in range(each["start"], each["stop"]):
                column = [row[token] for row in data["positions"]]
                own = [values[token] for values in labels.values()]
                rows.append([token, *own, each["modality"], *column])
        yield from ("", *table(rows))


def _extent(low: float, high: float) -> str:
    return cell(low) if low == high else f"{cell(low)}..{cell(high)}"
