"""The errors and the warning that ropecore raises."""

import difflib
import reprlib
import sys
import warnings
from collections.abc import Iterable
from types import FrameType


class RopeError(Exception):
    """The base of every error that ropecore raises on purpose."""


class ConfigError(RopeError, ValueError):
    """A config cannot be read, or does not describe a valid rotation."""


class UnknownArchitectureError(ConfigError):
    """No installed plugin claims the model."""


class PromptError(RopeError, ValueError):
    """A prompt's tokens and processor outputs are malformed or disagree."""


class TensorError(RopeError, ValueError):
    """Tensors cannot be rotated as given. Nothing has been written."""


class PluginError(RopeError):
    """A plugin is broken, or two plugins claim one name."""


class RopeWarning(UserWarning):
    """The result is right, but slower than it could be."""


def warn(message: str) -> None:
    """Issue a `RopeWarning` that points at the caller's code, past the core and the plugins."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("ropecore", "pluggy")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RopeWarning, stacklevel=level)


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


def show(value: object) -> str:
    """Quote a user's value for a message: short, and with control characters escaped."""
    try:
        return _SHORT.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return "a huge number"


def did_you_mean(name: str, known: Iterable[str], count: int = 1) -> str:
    """A sentence that offers the nearest known names, or nothing when none is near."""
    by_lower = {candidate.lower(): candidate for candidate in sorted(known)}
    near = difflib.get_close_matches(name[:200].lower(), by_lower, n=count)
    return f" Did you mean {' or '.join(repr(by_lower[n]) for n in near)}?" if near else ""


def check_format(what: str, stored: object, known: int) -> None:
    """Refuse what a later release stored, rather than misread it."""
    if stored not in range(1, known + 1):
        raise ConfigError(
            f"This {what} was stored in format {show(stored)}, and this release of ropecore reads "
            f"up to format {known}. Upgrade ropecore."
        )
