"""Opens the patched models that releases 0.1 and 0.2 pickled.

Those pickles name modules under `ropecore.integrations`. Nothing else knows these paths.
"""

import pkgutil
import sys
from functools import partial
from types import ModuleType
from typing import Any

# Each old module, and the module that holds its names now.
_MOVED = {
    "norms": "patching.norms",
    "diffusers.attention": "diffusers.attention",
    "diffusers.packed": "diffusers.packed",
    "diffusers.source": "diffusers.source",
    "transformers.edits": "transformers.edits",
    "transformers.fusing": "transformers.fusing",
    "transformers.layer": "transformers.layer",
    "transformers.positions": "transformers.positions",
    "transformers.towers": "transformers.towers",
    "transformers.turns": "transformers.turns",
}


def install() -> None:
    """Give each old module a stand-in, which imports nothing until pickle asks it for a name."""
    for old, new in _MOVED.items():
        module = ModuleType(f"ropecore.integrations.{old}")
        vars(module)["__getattr__"] = partial(_find, new)
        sys.modules[module.__name__] = module


def _find(module: str, name: str) -> Any:
    if name.startswith("_"):  # Tools such as `inspect` probe every module for these.
        raise AttributeError(name)
    return pkgutil.resolve_name(f"ropecore_hosts.{module}:{name}")
