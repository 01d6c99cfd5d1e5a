"""The arguments that several commands share: a model, and a plot's file."""

from __future__ import annotations

import argparse
import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ropecore.config.jsontext import parse_json
from ropecore.errors import ConfigError, UnknownArchitectureError, show
from ropecore.plugin_system import resolver
from ropecore_tools.names import name_and_part

if TYPE_CHECKING:
    from ropecore.model import Model

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_model(parser: argparse.ArgumentParser, side: str = "") -> None:
    """Add a model and its options. `side` tells two models apart: "a" gives --architecture-a."""
    name, suffix = side.upper() or "MODEL", side and f"-{side}"
    parser.add_argument(
        f"model{side and '_'}{side}",
        metavar=name,
        help="a config file, its folder, a Hub id, or a family's name for its defaults",
    )
    parser.add_argument(
        f"--architecture{suffix}", metavar="ARCH", help=f"read {name} as this architecture"
    )
    parser.add_argument(
        f"--part{suffix}", metavar="PART", help=f"read this part of {name}, such as vision"
    )
    parser.add_argument(
        f"--rope-scaling{suffix}",
        metavar="JSON",
        type=_json_object,
        help=f"merge this object over {name}'s rope block",
    )
    parser.add_argument(
        f"--fixed-length{suffix}",
        metavar="N",
        type=int,
        help=f"fix {name}'s length-dependent scalings at N tokens",
    )
    if side != "b":  # One list serves both sides.
        parser.add_argument(
            "--ignore",
            metavar="KEY",
            action="append",
            default=[],
            help="waive a key that would be refused; may be repeated",
        )


def load_model(args: argparse.Namespace, side: str = "", strict: bool = True) -> Model:
    """Without `strict`, the keys that `load` would refuse stay in the model's log."""
    from ropecore.config.log import unwaived
    from ropecore.config.source import read_source
    from ropecore.loading import read_model

    names = ("model", "architecture", "part", "rope_scaling", "fixed_length")
    given = {name: getattr(args, f"{name}{side and '_'}{side}") for name in names}
    if given["part"] is None:
        given["part"] = args.part  # One option may stand for both sides.
    try:
        ignore = args.ignore if strict else None
        if is_family(source := given.pop("model")):
            name, part = name_and_part(source)
            given |= {"architecture": given["architecture"] or name, "part": given["part"] or part}
            data = {"model_type": name} if name.islower() else {}
            model = read_model(data, source, ignore=ignore, **given)
        else:
            model = read_model(*read_source(source), ignore=ignore, **given)
    except UnknownArchitectureError as error:  # Its remedy is worded for callers of `load`.
        option = f"--architecture{side and '-'}{side} ARCH"
        message = str(error).replace("architecture=... to load", option)
        error.args = (message.replace(" part=", " --part="),)
        raise
    model._log.refusals = unwaived(model._log.refusals, args.ignore)
    return model


def is_family(source: str) -> bool:
    """A file of that name comes first, and the Hub last."""
    return not os.path.lexists(source) and bool(resolver.winners(source))


def add_plot(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--plot", metavar="FILE", type=_plot_file, help=f"draw {what} ({', '.join(PLOT_SUFFIXES)})"
    )


def _json_object(text: str) -> dict[str, Any]:
    example = """'{"rope_type": "linear", "factor": 2}'"""
    try:
        if text.strip():
            return parse_json(os.fsencode(text), "the text")
        problem = "is empty."
    except ConfigError as error:
        problem = str(error)
    raise argparse.ArgumentTypeError(f"{problem} Write it as {example}")


def _plot_file(text: str) -> Path:
    path = Path(os.path.expanduser(text))
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{show(text)} must end in {', '.join(PLOT_SUFFIXES)}")
    if importlib.util.find_spec("matplotlib") is None:
        raise argparse.ArgumentTypeError(
            "needs matplotlib, which is not installed. Run `pip install matplotlib`"
        )
    return path
