"""M-RoPE positions as engines store them: whole numbers, and one delta for all later tokens."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ropecore
from ropecore import ConfigError, PromptError
from ropecore_hosts.engines import is_set

if TYPE_CHECKING:
    from torch import Tensor


def load(config: Any, architecture: str | None = None) -> ropecore.Model:
    """A server has no call to which a user could add `ignore=`, so a variable stands for it."""
    keys = os.environ.get("ROPECORE_IGNORE", "").replace(",", " ").split()
    # Some of SGLang's config classes keep a default base beside the real one. It moves no position.
    keys += ["rope_theta", "text_config.rope_theta"]
    try:
        return ropecore.load(config, architecture=architecture, ignore=keys)
    except ConfigError as error:
        if "ignore=" not in str(error):
            raise
        raise ConfigError(f"{error} In an engine, list such keys in ROPECORE_IGNORE.") from None


def has_mrope(config: Any, architecture: str | None = None) -> bool:
    """Whether a plugin gives M-RoPE positions for this transformers config."""
    names = [architecture] if architecture else [*(config.architectures or ()), config.model_type]
    known = next(filter(ropecore.registry.supports, names), None)
    if known is None or not ropecore.registry.supports_mrope(known):
        return False
    return load(config, architecture).supports_mrope


@dataclass(frozen=True)
class Placer:
    """Making one refuses a model whose every prompt would be refused."""

    model: ropecore.Model
    engine: str
    truncate: bool = False

    def __post_init__(self) -> None:
        self._whole(self.model.span_positions([0], []).ids)

    def place(
        self, tokens: Sequence[int], items: Iterable[ropecore.MediaItem]
    ) -> tuple[Tensor, int]:
        """`(ids [axes, T], delta)`."""
        positions = self.model.span_positions(tokens, items)
        if planned := round(positions.next_position - positions.delta) - len(positions):
            raise PromptError(
                f"{self.model.architecture} gives the next {planned} tokens positions of their "
                f"own, but {self.engine} places every generated token as text. It cannot serve "
                "this prompt."
            )
        # Down, not toward zero: decoding must agree with a longer prefill, and delta is negative.
        return self._whole(positions.ids), math.floor(positions.delta)

    def place_timed(
        self, tokens: Sequence[int], items: Sequence[ropecore.MediaItem]
    ) -> tuple[Tensor, int]:
        """As `place`, but a video with no timing gets the engines' default: a second a grid."""
        try:
            return self.place(tokens, items)
        except PromptError as error:
            try:  # Only now: a model that has no use for the timing may refuse it.
                return self.place(tokens, map(_timed, items))
            except PromptError:
                raise error from None

    def _whole(self, ids: Tensor) -> Tensor:
        if not ids.is_floating_point():
            return ids
        variable = f"ROPECORE_{self.engine.upper()}_TRUNCATE"
        if not (self.truncate or is_set(variable)):
            raise ConfigError(
                f"{self.model.architecture} has fractional positions, but {self.engine} stores "
                f"only integers. Set {variable}=1 to accept that they are truncated."
            )
        return ids.floor().long()


def _timed(item: ropecore.MediaItem) -> ropecore.MediaItem:
    if item.modality != "video" or item.data.get("second_per_grid_ts") is not None:
        return item
    data = {**item.data, "second_per_grid_ts": 1.0}
    return ropecore.MediaItem(item.modality, item.offset, item.length, data)
