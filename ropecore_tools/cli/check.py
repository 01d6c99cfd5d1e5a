"""`ropecore check`: the conformance kit, for one architecture or distribution."""

import argparse
import os
from collections import Counter
from pathlib import Path

from ropecore_tools.cli.output import Report

SUMMARY = "run the conformance checks on a plugin"
HELP = """\
examples:
  ropecore check MyModelForCausalLM
  ropecore check ropecore-my-model --strict
  ropecore check ropecore-my-model --transformers
  ropecore check ropecore-my-model --vectors new-vectors.json --json

Exit status: 0 no check failed, 1 a check failed, 2 error."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", metavar="TARGET", help="an architecture, a model type or a plugin's distribution"
    )
    parser.add_argument(
        "--vectors",
        metavar="PATH",
        type=lambda text: Path(os.path.expanduser(text)),
        help="a file or folder of vectors to use in place of the plugin's own",
    )
    parser.add_argument(
        "--transformers", action="store_true", help="also compare with the installed transformers"
    )
    parser.add_argument(
        "--strict", action="store_true", help="fail if the vectors leave anything unproven"
    )


def run(args: argparse.Namespace) -> Report:
    from ropecore_tools.kit import check_plugin

    results = check_plugin(
        args.target, vectors=args.vectors, transformers=args.transformers, strict=args.strict
    )
    totals = Counter(result.status for result in results)
    width = max(len(result.check) for result in results)
    lines = []
    for result in results:
        status = "FAILED" if result.status == "failed" else result.status
        detail = "the vectors have gaps" if result.gaps and result.detail else result.detail
        first, *rest = detail.split("\n")
        lines.append(f"{status:<7}  {result.check:<{width}}  {first}".rstrip())
        lines += [" " * (width + 11) + line for line in rest]
    summary = ", ".join(f"{totals[status]} {status}" for status in ("passed", "failed", "skipped"))
    gaps = [gap for result in results for gap in result.gaps]
    unproven = [each for result in results for each in result.unproven]
    for title, entries in (("Declared as unproven:", unproven), ("Gaps in the vectors:", gaps)):
        if entries:
            lines += ["", title, *(f"  {entry}" for entry in entries)]
    if gaps:
        summary += f"; NOT PROVEN, with {len(gaps)} gap{'s' * (len(gaps) > 1)}"
    elif unproven:
        summary += f"; {len(unproven)} declared as unproven"
    data = {
        "target": args.target,
        "passed": not totals["failed"],
        "checks": [{"check": r.check, "status": r.status, "detail": r.detail} for r in results],
        "gaps": gaps,
        "unproven": unproven,
    }
    return Report(data, [*lines, "", f"{args.target}: {summary}"], 1 if totals["failed"] else 0)
