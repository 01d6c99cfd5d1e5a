"""`ropecore new`: writes a plugin that installs as it stands, with the tools that prove it."""

import argparse
import json
import os
import re
import runpy
import shlex
import shutil
import string
from collections.abc import Sequence
from pathlib import Path

from ropecore import __version__
from ropecore.errors import RopeError, show, warn
from ropecore.plugin_system import resolver
from ropecore.plugin_system.discovery import BUNDLE, canonical
from ropecore_tools.cli.output import Report

SUMMARY = "write a new plugin package, ropecore-NAME/"
HELP = """\
examples:
  ropecore new my-model --architecture MyModelForCausalLM
  ropecore new my-vl --architecture MyVLForConditionalGeneration --architecture my_vl --mrope
  ropecore new my-dit --architecture MyTransformer3DModel --axial"""

TEMPLATES = Path(__file__).with_name("template")
_NAME = re.compile(r"[A-Za-z0-9]+([-_.][A-Za-z0-9]+)*")
_ARCHITECTURE = re.compile(r"\w[\w.-]*", re.ASCII)
_MAX_LENGTH = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=_name, help="the model family, as in my-model")
    parser.add_argument(
        "--architecture",
        metavar="ARCH",
        type=_architecture,
        action="append",
        required=True,
        help="an entry of the config's architectures, or its model_type; may be repeated",
    )
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument(
        "--mrope", action="store_true", help="give images and videos positions on several axes"
    )
    kinds.add_argument(
        "--axial", action="store_true", help="for a vision tower or a diffusion transformer"
    )
    parser.add_argument(
        "--directory", metavar="FOLDER", default=".", help="write the package inside this folder"
    )


def run(args: argparse.Namespace) -> Report:
    architectures = list(dict.fromkeys(args.architecture))
    distribution = canonical(f"ropecore-{args.name}")
    folder = Path(os.path.expanduser(args.directory), f"ropecore-{args.name}")
    capability = "mrope" if args.mrope else "axial" if args.axial else "rope"
    files = _render(distribution, architectures, capability)
    _write(folder, files)
    _warn_of_rivals(distribution, architectures)

    package = distribution.replace("-", "_")
    written = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    lines = [
        f"Wrote {folder}:",
        *(f"  {name}" for name in written),
        "",
        "It installs as it stands:",
        f"  cd {shlex.quote(str(folder))}",
        "  pip install -e .",
        f"  ropecore check {distribution}",
        "",
        f"Then describe your model in {package}/__init__.py.",
        "The sample vectors are stand-ins, and prove nothing about your model. Replace them: call",
        "the model's reference code in tools/reference.py, and run `python tools/make_vectors.py`.",
        f"The plugin is proven once `ropecore check {distribution} --strict` passes.",
    ]
    return Report({"folder": str(folder), "distribution": distribution, "files": written}, lines)


def _name(text: str) -> str:
    name = re.sub(r"(?i)^ropecore[-_.]", "", text)
    if not _NAME.fullmatch(name) or len(name) > _MAX_LENGTH:
        raise argparse.ArgumentTypeError(
            f"is {show(text)}; use up to {_MAX_LENGTH} ASCII letters and digits, joined by single "
            "hyphens, as in my-model"
        )
    if f"ropecore_{name.lower()}." == BUNDLE:
        raise argparse.ArgumentTypeError(f"{show(name)} is taken by ropecore itself; use another")
    return name


def _architecture(text: str) -> str:
    if not _ARCHITECTURE.fullmatch(text) or len(text) > _MAX_LENGTH:
        raise argparse.ArgumentTypeError(
            f"is {show(text)}; use one name as the config writes it, of up to {_MAX_LENGTH} ASCII "
            "letters, digits, underscores, hyphens and periods"
        )
    return text


def _render(distribution: str, architectures: Sequence[str], capability: str) -> dict[Path, str]:
    """The files by their paths. A template's name loses `.tmpl`, and "dot-" becomes a dot."""
    package = distribution.replace("-", "_")
    values = {
        "distribution": distribution,
        "package": package,
        "capability": capability,
        "architecture": architectures[0],
        "version": __version__,
        "entry_points": "\n".join(f'{json.dumps(name)} = "{package}"' for name in architectures),
    }
    files = {}
    for root in (TEMPLATES / "common", TEMPLATES / capability):
        for template in root.rglob("*.tmpl"):
            name = template.relative_to(root).with_suffix("").as_posix()
            path = Path(name.replace("dot-", ".").replace("package/", f"{package}/"))
            files[path] = string.Template(template.read_text(encoding="utf-8")).substitute(values)
    return files


def _write(folder: Path, files: dict[Path, str]) -> None:
    try:
        folder.mkdir()
    except FileExistsError:
        raise RopeError(
            f"{folder} exists, and was left as it is. Choose another NAME, or move it away."
        ) from None
    except OSError as error:
        raise RopeError(f"{folder}: cannot be created: {error.strerror}.") from None
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        # The author's own tools write the first vectors, so the plugin has no part in them.
        reference, tool = (
            runpy.run_path(str(folder / "tools" / name))
            for name in ("reference.py", "make_vectors.py")
        )
        tool["make_vectors"](argparse.Namespace(**reference))
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)  # Half a package would block the next try.
        if isinstance(error, OSError):
            raise RopeError(f"{folder}: cannot be written: {error.strerror}.") from None
        raise


def _warn_of_rivals(distribution: str, architectures: Sequence[str]) -> None:
    for name in architectures:
        for claim in resolver.winners(name):
            if claim.capability == "unsupported" or claim.distribution == distribution:
                continue
            outcome = (
                "the new plugin overrides it"
                if claim.bundled
                else f"the two conflict, until one is removed or ROPECORE_PLUGINS={distribution}"
            )
            warn(f"{name} is already served by {claim.describe()}. Once installed, {outcome}.")
    installed = {c.distribution for claims in resolver.scanned().claims.values() for c in claims}
    if distribution in installed:
        warn(f"A plugin called {distribution} is installed. Installing the new one replaces it.")
