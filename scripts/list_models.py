"""Write the list of supported and refused models into docs/models.md, from the registry.

Usage: python scripts/list_models.py [--check] [PAGE]
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import ropecore
from ropecore.plugin_system import discovery

ROOT = Path(__file__).resolve().parent.parent
START, END = "<!-- generated: start -->", "<!-- generated: end -->"
POSITIONS = {"rope": "one axis", "mrope": "M-RoPE"}


def own_claims() -> list[discovery.Claim]:
    """The claims of this repository's plugins. Others that happen to be installed do not count."""
    ours = {discovery.canonical(f"ropecore-{path.name}") for path in (ROOT / "plugins").iterdir()}
    return [
        claim
        for claims in discovery.scan().claims.values()
        for claim in discovery.winners([claim for claim in claims if claim.plugin in ours])
    ]


def refusal(name: str) -> str:
    try:
        ropecore.load({}, architecture=name)
    except ropecore.ConfigError as error:
        return str(error).removeprefix("config: ").replace("|", "\\|")
    raise ropecore.PluginError(f"{name} stands in ropecore.unsupported, but loads.")


def listing(claims: list[discovery.Claim]) -> str:
    served: dict[tuple[str, str], list[str]] = defaultdict(list)
    refused: dict[str, list[str]] = defaultdict(list)
    # Model types are in lower case, and architecture names are not.
    for claim in sorted(claim for claim in claims if claim.name.islower()):
        if claim.capability == "unsupported":
            refused[refusal(claim.name)].append(claim.name)
        else:
            served[claim.plugin, claim.capability].append(claim.name)
    types = sum(map(len, served.values()))
    classes = sum(claim.capability != "unsupported" for claim in claims) - types
    lines = [
        f"{types} model types, with {classes} architecture names, are supported.",
        "",
        "| Plugin | Positions | Model types |",
        "|---|---|---|",
    ]
    for (plugin, capability), names in sorted(served.items()):
        folder = plugin.removeprefix("ropecore-").replace("-", "_")
        link = f"[{folder}](../plugins/{folder}/README.md)"
        lines.append(f"| {link} | {POSITIONS[capability]} | {_quoted(names)} |")
    if refused:
        lines += ["", "| Refused | Reason |", "|---|---|"]
        lines += [f"| {_quoted(names)} | {reason} |" for reason, names in refused.items()]
    return "\n".join(lines)


def _quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("page", nargs="?", type=Path, default=ROOT / "docs" / "models.md")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if it is stale")
    options = parser.parse_args(arguments)
    try:
        text = options.page.read_text(encoding="utf-8")
    except OSError as error:
        parser.error(str(error))
    before, _, rest = text.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        parser.error(f"{options.page} needs the line {START}, and then the line {END}")
    fresh = f"{before}{START}\n{listing(own_claims())}\n{END}{after}"
    if options.check and fresh != text:
        print(f"{options.page} is stale. Run python scripts/list_models.py.", file=sys.stderr)
        return 1
    if fresh != text:
        options.page.write_text(fresh, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
