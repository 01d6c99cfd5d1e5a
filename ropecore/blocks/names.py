"""`Names`: the entry points that a plugin's module asks for."""

from __future__ import annotations

from typing import Literal

from ropecore.blocks.refusal import Refusal
from ropecore.plugin_system.discovery import Capability


class Names:
    """The names that `hooks` serves. A module sets `NAMES` to one of these, or to a list.

    `hooks` is an object of that module, or `__name__` for the module's own hooks. Each of `names`
    may hold several, between spaces. `verified` says whether the model's own code was "run" and
    compared, or only "read". `group` follows from the hooks, except for "format".

    The registry reads entry points only. scripts/generate_plugins.py writes them from these.
    """

    def __init__(
        self,
        hooks: object,
        *names: str,
        verified: Literal["run", "read"] = "read",
        group: Capability | None = None,
    ) -> None:
        self.hooks = hooks
        self.names = tuple(" ".join(names).split())
        self.verified = verified
        self.group = group


def group_of(hooks: object) -> Capability:
    if isinstance(hooks, Refusal):
        return "unsupported"
    if hasattr(hooks, "mrope_input_positions"):
        return "mrope"
    return "axial" if hasattr(hooks, "axial_input_positions") else "rope"
