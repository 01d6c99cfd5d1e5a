"""The version of what a pickled patched model holds.

Pickles name their classes. When one of them moves, `old_pickles` must learn where to, and a change
to its state needs a new format and a step in its `upgraded`.
"""

from typing import Any

from ropecore import ConfigError

FORMAT = 3


class Stored:
    """An object whose pickled state carries the format's version. It goes before `nn.Module`."""

    def upgraded(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """The attributes that a state of this format, or of an earlier one, stands for."""
        return state

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {**(state or {}), "format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("format", None)) not in range(1, FORMAT + 1):
            raise ConfigError(
                f"This patched model was stored in format {version!r:.40}, and this release of "
                f"ropecore reads up to format {FORMAT}. Upgrade ropecore."
            )
        getattr(super(), "__setstate__", vars(self).update)(self.upgraded(state, version))
