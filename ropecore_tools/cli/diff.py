"""`ropecore diff`: whether two configs rotate alike, and if not, where."""

import argparse
from collections.abc import Iterator
from textwrap import shorten

from ropecore.errors import RopeError
from ropecore.model import Model
from ropecore_tools.cli import options
from ropecore_tools.cli.compare_specs import Difference, compare_layers, compare_steps
from ropecore_tools.cli.output import Report, cell, count, table
from ropecore_tools.cli.prompts import read_inputs, read_prompt
from ropecore_tools.cli.settings import Change, Changes

SUMMARY = "say whether two configs rotate and attend alike, and if not, where"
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
    a, b = (options.load_model(args, side, strict=False) for side in "ab")
    is_axial = a._plugin.has_axial_positions
    form = 'It must hold the inputs, as in {"grid_thw": [[1, 4, 6]]}.'
    prompts = {n: read_inputs(n, form) if is_axial else read_prompt(n) for n in args.prompt}
    in_positions: list[Difference] = []
    compared, conclusive = 0, True
    if any(model.supports_mrope or model._plugin.has_axial_positions for model in (a, b)):
        from ropecore_tools.cli.compare_positions import compare_positions  # It needs torch.

        in_positions, compared, conclusive = compare_positions(a, b, prompts)
    changes = Changes(a, b)
    in_rotation, in_steps = [*compare_layers(a, b), *in_positions], list(compare_steps(a, b))
    unknown = [each for each in in_steps if each.what == "refused"]
    in_steps = [each for each in in_steps if each.what != "refused"]
    differences, key_lines = _with_keys([*in_rotation, *in_steps], changes)
    if not (differences or conclusive):
        raise RopeError(
            "The specs are alike, but the plugins' sample prompts are missing or fit neither "
            "model, so the position rules cannot be compared. Pass one with media, with --prompt."
        )
    said = {(each.what, repr(each.a), repr(each.b)) for each in differences}
    notes = [note for note in _notes(a, b) if (note.what, repr(note.a), repr(note.b)) not in said]
    notes += [*unknown, *_grown_context(a, b, changes, differences), *_refused_keys(a, b)]

    lines = [f"A: {args.model_a}", f"B: {args.model_b}", ""]
    if differences:
        verdict = (
            "They rotate differently." if in_rotation else "Their steps before attention differ."
        )
        lines += [verdict, "", *_table(differences)]
        lines += ["", "The keys behind that:", "", *key_lines] if key_lines else []
    else:
        agree = f", and place {count(compared, 'prompt')} alike" if compared else ""
        lines.append(f"They rotate alike{agree}.")
    if notes:
        lines += ["", "Also unlike, which alone does not count:", "", *_table(notes)]
    data = {
        "alike": not differences,
        "differences": list(map(_as_json, differences)),
        "notes": list(map(_as_json, notes)),
        "prompts_compared": compared,
    }
    return Report(data, lines, 1 if differences else 0)


def _with_keys(
    differences: list[Difference], changes: Changes
) -> tuple[list[Difference], list[str]]:
    """The differences with the keys behind them, and a table of those keys."""
    explained = []
    found: dict[str, tuple[Change, dict[str, None]]] = {}
    for each in differences:
        causes = [] if each.keys else changes.behind(each.what, *each.specs)
        for cause in causes:
            row = repr((cause.path, cause.a, cause.b))
            found.setdefault(row, (cause, {}))[1][each.what] = None
        explained.append(each._replace(keys=each.keys or [cause.path for cause in causes]))
    rows = [
        (
            change.path,
            *(shorten(text, 40) for text in _told_apart(change.a, change.b)),
            list(effects),
        )
        for change, effects in found.values()
    ]
    return explained, table([("key", "A", "B", "changes"), *rows], "  ") if rows else []


def _as_json(difference: Difference) -> dict[str, object]:
    return {key: value for key, value in difference._asdict().items() if key != "specs"}


def _grown_context(
    a: Model, b: Model, changes: Changes, differences: list[Difference]
) -> Iterator[Difference]:
    """A larger maximum position alone extends nothing."""
    longer = changes.of("max_position_embeddings")
    if not (longer and longer.a and longer.b) or any(d.what == "inv_freq" for d in differences):
        return
    # The shorter one's, since a scaling with no trained length takes the maximum position for it.
    side, shorter = ("B", a) if longer.b > longer.a else ("A", b)
    scalings = [spec.scaling for spec in shorter.specs.values() if spec.scaling]
    covered = (round((s.trained_length or 0) * s.factor) for s in scalings if s.factor)
    if max(longer.a, longer.b) > max(covered, default=0):
        detail = f"{side}'s context grew with no scaling to cover it"
        yield Difference("model", longer.path, longer.a, longer.b, detail, [longer.path])


def _refused_keys(a: Model, b: Model) -> Iterator[Difference]:
    """They were compared as the model's code reads them, but `load` would raise."""
    mine, theirs = a._log.refusals, b._log.refusals
    for key, problem in (mine | theirs).items():
        yield Difference("load refuses", key, key in mine, key in theirs, problem, [key])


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
