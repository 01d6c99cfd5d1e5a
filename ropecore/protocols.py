"""What engines program against: the `SupportsMRoPE` protocol and its `MediaItem`s."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class MediaItem:
    """One image, video or audio clip: its span of tokens, and its own processor outputs.

    The span may hold text between an item's placeholders, such as a video's timestamps. A span
    that holds no placeholder id at all is media throughout. Items of different modalities whose
    tokens interleave, such as a video and its sound, share one span.
    """

    modality: str
    offset: int
    length: int
    data: Mapping[str, Any] = field(default_factory=dict)


@runtime_checkable
class SupportsMRoPE(Protocol):
    """A model whose tokens have positions on several axes."""

    @property
    def supports_mrope(self) -> bool: ...

    def get_mrope_input_positions(
        self, input_tokens: Any, mm_features: Iterable[MediaItem]
    ) -> tuple[torch.Tensor, int | float]:
        """Return `(ids [axes, T], delta)`. Decoded token `i` sits at `i + delta`."""
