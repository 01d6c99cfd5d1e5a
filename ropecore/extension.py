"""Loads the optional C extension."""

import importlib
import importlib.machinery
import importlib.util
import sys
from functools import cache
from pathlib import Path
from typing import Any

_NAME = "ropecore._native"


@cache
def load_extension() -> Any:
    """The extension module, or None where it is missing. See `why_missing`."""
    # With torch loaded first, the extension binds to torch's OpenMP runtime and shares its threads.
    import torch  # noqa: F401

    try:
        return importlib.import_module(_NAME)
    except ImportError:
        return None


def why_missing() -> str:
    """The cause, and its remedy, as the end of a sentence."""
    try:
        if importlib.util.find_spec(_NAME):
            importlib.import_module(_NAME)
    except ImportError as error:
        return f"the native kernel cannot be loaded ({error}). Reinstall ropecore"
    here = Path(__file__).parent
    packages = [str(Path(folder, "ropecore")) for folder in sys.path]
    built = importlib.machinery.PathFinder.find_spec(_NAME, packages)
    if built and built.origin and not here.samefile(installed := Path(built.origin).parent):
        return (
            f"the source folder {here}, which has no native kernel, shadows the install in "
            f"{installed}. Run from another folder, or install with `pip install -e`"
        )
    return "the native kernel was not built. Install gcc or clang, then reinstall ropecore"
