"""Loads the optional C extension."""

import importlib
from functools import cache
from typing import Any


@cache
def load_extension() -> Any:
    """The extension module, or None where the install could not build it."""
    # With torch loaded first, the extension binds to torch's OpenMP runtime and shares its threads.
    import torch  # noqa: F401

    try:
        return importlib.import_module("ropecore._native")
    except ImportError:
        return None
