"""The arguments that several commands share: a model, and a plot's file."""

import argparse
import importlib.util
import os
import re
from pathlib import Path
from typing import Any

from ropecore import registry
from ropecore.config.jsontext import parse_json
from ropecore.config.log import ReadLog, unwaived
from ropecore.config.source import read_source
from ropecore.errors import ConfigError, did_you_mean, show
from ropecore.identify import parts_of
from ropecore.loading import read_model
from ropecore.model import Model
from ropecore.plugin_system import resolver
from ropecore_tools.names import name_and_part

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
    names = ("model", "architecture", "part", "rope_scaling", "fixed_length")
    given = {name: getattr(args, f"{name}{side and '_'}{side}") for name in names}
    if given["part"] is None:
        given["part"] = args.part  # One option may stand for both sides.
    source, log = given.pop("model"), ReadLog()
    try:
        data, name = _family(source, given) if is_family(source) else _file(source)
        model = read_model(data, name, ignore=args.ignore if strict else None, log=log, **given)
    except ConfigError as error:
        message = _with_flags(str(error), side and f"-{side}")
        serves = is_family(source) and registry.supports(source)
        if serves and not (given["rope_scaling"] or given["fixed_length"] is not None):
            known = ", ".join(f"{key} = {show(value)}" for key, value in log.defaults.items())
            message += f" Pass a config: the family's defaults ({known or 'none'}) are not enough."
        raise ConfigError(message) from error
    log.refusals = unwaived(log.refusals, args.ignore)
    return model


def _family(source: str, given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """An empty config. The name settles the options that were left out."""
    name, part = name_and_part(source)
    given |= {"architecture": given["architecture"] or name, "part": given["part"] or part}
    return {"model_type": name} if name.islower() else {}, source


def _file(source: str) -> tuple[dict[str, Any], str]:
    try:
        return read_source(source)
    except ConfigError as error:
        is_name = re.fullmatch(r"[\w-]+", source) and not os.path.lexists(source)
        near = did_you_mean(source, resolver.scanned().claims, 3) if is_name else ""
        raise ConfigError(f"{error}{near}") from error


def _with_flags(message: str, suffix: str) -> str:
    """The core words its remedies for callers of `load`."""
    if found := re.search(r"pass ignore=\[(.*)\]\.$", message):
        flags = "--ignore " + found[1].replace("', '", "' --ignore '")
        message = " ".join(message[: found.start()].splitlines()) + f"pass {flags}."
    message = message.replace("architecture=... to load", f"--architecture{suffix} ARCH")
    message = message.replace("rope_scaling= to load", f"--rope-scaling{suffix} JSON")
    return message.replace(" part=", f" --part{suffix}=")


def is_family(source: str) -> bool:
    """A file of that name comes first, and the Hub last."""
    return not os.path.lexists(source) and bool(resolver.winners(source) or parts_of(source))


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
