"""`ropecore plugins`: what is installed, what is wrong with it, and the active kernel."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ropecore.errors import PluginError, RopeError, did_you_mean, show
from ropecore.plugin_system import resolver
from ropecore.plugin_system.discovery import Claim, canonical
from ropecore.plugin_system.hooks import import_plugin
from ropecore_tools.cli.output import Report, table

SUMMARY = "list the installed plugins, their problems, and the active kernel"
HELP = """\
examples:
  ropecore plugins
  ropecore plugins MyModelForCausalLM
  ropecore plugins ropecore-my-model --json

This imports every plugin that is not overridden, in order to find the broken ones."""

# Worst first: a plugin is listed under its worst claim.
STATUSES = ("broken", "conflict", "overridden", "active")

_MOST_NEAR = 8

Entry = dict[str, Any]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="NAME",
        nargs="?",
        help="list the claims of this plugin, or those on this architecture or model type",
    )


def run(args: argparse.Namespace) -> Report:
    scan = resolver.scanned()
    claims = sorted(claim for rivals in scan.claims.values() for claim in rivals)
    shown, near = (claims, []) if args.name is None else _matching(claims, args.name)
    copies: dict[tuple[str, bool], list[Claim]] = {}
    for claim in claims:
        copies.setdefault((claim.plugin, claim.bundled), []).append(claim)
    wanted = set(shown)
    data = {
        "plugins": [_plugin(own, wanted) for _, own in sorted(copies.items()) if wanted & {*own}],
        "near": near,
        "unreadable": list(scan.problems),
        "kernels": _kernels(),
    }
    return Report(data, list(_lines(data, with_claims=args.name is not None)))


def _matching(claims: list[Claim], name: str) -> tuple[list[Claim], list[str]]:
    """The claims on that name, or else those of that plugin, and other names that hold it."""
    plugins = {canonical(name), canonical(f"ropecore-{name}")}
    found = [claim for claim in claims if claim.name == name]
    found = found or [claim for claim in claims if plugins & {claim.plugin, claim.distribution}]
    known = {each for claim in claims for each in (claim.name, claim.plugin)}
    others = known - {each for claim in found for each in (claim.name, claim.plugin)}
    # By a count of edits, a family's name is far from its longer ones.
    near = sorted((n for n in others if _letters(name) in _letters(n)), key=lambda n: (len(n), n))
    if not found:
        hint = f" Did you mean {' or '.join(map(show, near[:3]))}?" if near else ""
        hint = hint or did_you_mean(name, known, 3)
        raise RopeError(f"No installed plugin is called {show(name)}, or claims that name.{hint}")
    return found, near[:_MOST_NEAR]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _plugin(claims: list[Claim], shown: set[Claim]) -> Entry:
    entries = [_claim(claim) for claim in claims if claim in shown]
    first = claims[0]
    # An editable install keeps its code far from its metadata.
    file = getattr(sys.modules.get(first.target.partition(":")[0].strip()), "__file__", None)
    return {
        "name": first.plugin,
        "version": first.version,
        "bundled": first.bundled,
        "location": str(Path(file).parent) if file else first.location,
        "names": len({claim.name for claim in claims}),
        "capabilities": sorted({claim.capability for claim in claims}),
        "status": min((entry["status"] for entry in entries), key=STATUSES.index),
        "claims": entries,
    }


def _claim(claim: Claim) -> Entry:
    winners = resolver.winners(claim.name)
    others = " and ".join(sorted(rival.describe() for rival in winners if rival != claim))
    status, detail = "active", None
    if claim not in winners:
        status, detail = "overridden", f"by {others}"
    elif others:
        status = "conflict"
        detail = f"with {others}. Uninstall one, or set ROPECORE_PLUGINS={claim.distribution}."
    if status != "overridden":
        try:
            import_plugin(claim)
        except PluginError as error:
            # Without the name, one fault that many names share is listed once.
            cause = str(error).partition(f"which serves {claim.name}, ")[2] or str(error)
            status, detail = "broken", f"{cause} Also in conflict {detail}" if detail else cause
    return {
        "name": claim.name,
        "capability": claim.capability,
        "target": claim.target,
        "status": status,
        "detail": detail,
    }


def _kernels() -> list[Entry]:
    import torch

    from ropecore.kernels import backends, cpu

    kernels = []
    for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
        entry: Entry = {"device": device, "backend": None, "instruction_set": None, "error": None}
        try:
            entry["backend"] = backends.choose(torch.device(device), torch.float32)
            if entry["backend"] == "native":
                entry["instruction_set"] = cpu.instruction_set()
        except RopeError as error:
            entry["error"] = str(error)
        kernels.append(entry)
    return kernels


def _lines(data: Entry, with_claims: bool) -> Iterator[str]:
    rows: list[list[object]] = [["plugin", "version", "names", "capabilities", "status", "from"]]
    for plugin in data["plugins"]:
        status, names = plugin["status"], plugin["names"]
        affected = sum(claim["status"] == status for claim in plugin["claims"])
        status += f" ({affected} of {names})" if status != "active" and affected < names else ""
        source = "bundled" if plugin["bundled"] else plugin["location"]
        rows.append(
            [*map(plugin.get, ("name", "version", "names", "capabilities")), status, source]
        )
    yield from table(rows) if data["plugins"] else ["No plugin is installed."]

    if with_claims:
        columns = ("name", "capability", "status", "target")
        claims = [claim for plugin in data["plugins"] for claim in plugin["claims"]]
        yield from ("", *table([columns, *([claim[key] for key in columns] for claim in claims)]))
    if data["near"]:
        yield from ("", f"near names: {', '.join(data['near'])}")
    if problems := [*_problems(data["plugins"]), *(f"unreadable: {p}" for p in data["unreadable"])]:
        yield from ("", *problems)

    yield ""
    for kernel in data["kernels"]:
        isa = f" ({kernel['instruction_set']})" if kernel["instruction_set"] else ""
        active = f"none. {kernel['error']}" if kernel["error"] else kernel["backend"] + isa
        yield f"kernel on {kernel['device']}: {active}"


def _problems(plugins: list[Entry]) -> Iterator[str]:
    for plugin in plugins:
        names: dict[tuple[str, str], list[str]] = {}
        for claim in plugin["claims"]:
            if claim["status"] != "active":
                names.setdefault((claim["status"], claim["detail"]), []).append(claim["name"])
        label = plugin["name"] + (" (bundled)" if plugin["bundled"] else "")
        for (status, detail), own in names.items():
            yield f"{label}, for {_listed(own)}: {status}{':' * (status == 'broken')} {detail}"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
