"""The `ropecore` command.

Each command is a module with `SUMMARY`, `HELP`, `configure(parser)` and `run(args) -> Report`.
Commands print nothing themselves, and import torch only when they need it.
"""

import argparse
import contextlib
import importlib
import io
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from ropecore import __version__
from ropecore.errors import RopeError, RopeWarning
from ropecore_tools.cli.output import Report, plain, to_json

__all__ = ["main"]

COMMANDS = ("inspect", "diff", "positions", "bench", "plugins", "check", "new")

# 1 is an answer ("they differ", "a check failed"), so no error may end with it.
ERROR = 2
# As a shell reports a death by SIGINT and by SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141

_HELP = """\
examples:
  ropecore inspect config.json
  ropecore diff config.json edited.json
  ropecore new my-model --architecture MyModelForCausalLM

`ropecore COMMAND --help` describes a command.
Exit status: 0 success, 1 configs differ or a check failed, 2 error."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(argv)
        print(end="", flush=True)  # Unlike sys.stdout.flush, this allows for a closed stdout.
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return PIPE_CLOSED
    except OSError as error:
        _discard_output()
        _say("error", f"cannot write the output: {error.strerror}.")
        return ERROR
    return status


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = _parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
    except SystemExit as stop:
        return ERROR if stop.code else 0
    try:
        # Whatever a plugin prints must not end up inside the JSON.
        with _warnings_as_lines(), contextlib.redirect_stdout(sys.stderr):
            report: Report = args.run(args)
            text = to_json(report.data) if args.json else "\n".join(map(plain, report.lines))
    except (Exception, SystemExit) as error:
        if args.traceback:
            for line in traceback.format_exc().split("\n"):
                print(plain(line), file=sys.stderr)
        elif isinstance(error, RopeError):
            _say("error", str(error))
        else:
            _say("error", f"unexpected {type(error).__name__}: {error}. --traceback shows where.")
        return ERROR
    print(text)
    return report.status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message}. See `{self.prog} --help`.")
        raise SystemExit(ERROR)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ropecore",
        description="Show, compare and check the rotary position embeddings of models.",
        epilog=_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ropecore {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=f"{module.SUMMARY[0].upper()}{module.SUMMARY[1:]}.",
            epilog=module.HELP,
            formatter_class=parser.formatter_class,
            allow_abbrev=False,
        )
        module.configure(command)
        command.add_argument("--json", action="store_true", help="print JSON in place of text")
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        command.set_defaults(run=module.run)
    return parser


@contextlib.contextmanager
def _warnings_as_lines() -> Iterator[None]:
    said = set()

    def say_once(message: Warning | str, *details: object, **more: object) -> None:
        if (text := str(message)) not in said:
            said.add(text)
            _say("warning", text)

    with warnings.catch_warnings():
        warnings.simplefilter("always", RopeWarning)
        warnings.showwarning = say_once
        yield


def _say(kind: str, message: str) -> None:
    with contextlib.suppress(OSError):  # With stderr gone, the exit status must still be right.
        print(f"ropecore: {kind}: {plain(message)}", file=sys.stderr)


def _discard_output() -> None:
    """Python flushes stdout again as it exits, and would complain."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
