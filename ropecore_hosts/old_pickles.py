"""Opens what releases 0.1 and 0.2 pickled from the hosts and the kit.

Those pickles name modules under `ropecore.integrations` and `ropecore.testing`. Nothing else knows
these paths.
"""

import pkgutil
import sys
from functools import partial
from types import ModuleType
from typing import Any

# Each old module of a host, and the module that holds its names now.
_HOSTS = {
    "norms": "patching.norms",
    "diffusers.attention": "diffusers.attention",
    "diffusers.patching": "diffusers",
    "diffusers.source": "diffusers.source",
    "transformers.edits": "transformers.undo",
    "transformers.fusing": "transformers.fusing",
    "transformers.layer": "transformers.layer",
    "transformers.packing": "transformers",
    "transformers.patching": "transformers",
    "transformers.positions": "transformers.positions",
    "transformers.towers": "transformers.towers",
    "transformers.turns": "transformers.turns",
}
_KIT = "checks inputs measure recorder reference rotation transformers_reference"


def install() -> None:
    """Give each old module a stand-in, which imports nothing until pickle asks it for a name."""
    moved = {f"integrations.{old}": f"ropecore_hosts.{new}" for old, new in _HOSTS.items()}
    moved |= {f"testing.{old}": "ropecore.testing" for old in _KIT.split()}
    for old, new in moved.items():
        module = ModuleType(f"ropecore.{old}")
        vars(module)["__getattr__"] = partial(_find, new)
        sys.modules[module.__name__] = module


def _find(module: str, name: str) -> Any:
    if name.startswith("_"):  # Tools such as `inspect` probe every module for these.
        raise AttributeError(name)
    return pkgutil.resolve_name(f"{module}:{name}")
