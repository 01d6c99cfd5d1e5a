"""`ropecore diff`: whether two configs rotate alike, and if not, where."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ropecore.cli import options
from ropecore.cli.compare_specs import Difference, compare_layers
from ropecore.cli.output import Report, cell, count, table
from ropecore.cli.prompts import read_prompt
from ropecore.errors import RopeError

if TYPE_CHECKING:
    from ropecore.model import Model

SUMMARY = "say whether two configs rotate alike, and if not, where"
HELP = """\
examples:
  ropecore diff config.json edited.json
  ropecore diff config.json config.json --rope-scaling-b '{"rope_type": "yarn", "factor": 4}'
  ropecore diff owner/model owner/other-model --prompt inputs.json --json

Exit status: 0 alike, 1 different, 2 error."""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, "a")
    options.add_model(parser, "b")
    parser.add_argument("--part", metavar="PART", help="read this part of both models")
    parser.add_argument(
        "--prompt",
        metavar="INPUTS",
        action="append",
        default=[],
        help="also compare the positions of this prompt; may be repeated",
    )


def run(args: argparse.Namespace) -> Report:
    from ropecore.cli.compare_positions import compare_positions

    a, b = options.load_model(args, "a"), options.load_model(args, "b")
    prompts = {name: read_prompt(name) for name in args.prompt}
    in_positions, compared, conclusive = compare_positions(a, b, prompts)
    differences = [*compare_layers(a, b), *in_positions]
    if not (differences or conclusive):
        raise RopeError(
            "The specs are alike, but the plugins' sample prompts are missing or fit neither "
            "model, so the position rules cannot be compared. Pass one with media, with --prompt."
        )
    notes = [note for note in _notes(a, b) if all(note[1:] != d[1:] for d in differences)]

    lines = [f"A: {args.model_a}", f"B: {args.model_b}", ""]
    if differences:
        lines += ["They rotate differently.", "", *_table(differences)]
    else:
        agree = f", and place {count(compared, 'prompt')} alike" if compared else ""
        lines.append(f"They rotate alike{agree}.")
    if notes:
        lines += ["", "Also unlike, which alone does not count:", "", *_table(notes)]
    data = {
        "alike": not differences,
        "differences": [difference._asdict() for difference in differences],
        "notes": [note._asdict() for note in notes],
        "prompts_compared": compared,
    }
    return Report(data, lines, 1 if differences else 0)


def _notes(a: Model, b: Model) -> Iterator[Difference]:
    """What differs and does not decide the answer, though it often explains it."""
    facts_a, facts_b = _facts(a), _facts(b)
    for key, value in facts_a.items():
        if value != facts_b.get(key, value):
            yield Difference(*key, value, facts_b[key])


def _facts(model: Model) -> dict[tuple[str, str], object]:
    facts: dict[tuple[str, str], object] = {
        ("model", "plugin"): model._plugin.claim.plugin,
        ("model", "context length"): model.context_length,
        ("model", "layer count"): model.layers and len(model.layers),
    }
    for name, spec in model.specs.items():
        for key in ("base", "rope_type", "factor", "trained_length") if spec.scaling else ():
            facts[f"spec {name}", key] = getattr(spec.scaling, key)
    return facts


def _table(differences: list[Difference]) -> list[str]:
    rows = [(d.where, d.what, *_told_apart(d.a, d.b), d.detail or "") for d in differences]
    return table([("where", "what", "A", "B", ""), *rows], "  ")


def _told_apart(a: object, b: object) -> tuple[str, str]:
    """Both values, with all their digits if it takes that."""
    return (cell(a), cell(b)) if cell(a) != cell(b) or a == b else (repr(a), repr(b))
