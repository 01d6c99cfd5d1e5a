"""`Rotary`: the layer that applies a spec to queries and keys."""

from __future__ import annotations

import dataclasses
from typing import Any, overload

import torch
from torch import Tensor

from ropecore.errors import ConfigError, show
from ropecore.kernels import dispatch
from ropecore.spec import RotarySpec, encode, refuse_change

_SPEC_FIELDS = frozenset(field.name for field in dataclasses.fields(RotarySpec))
# Besides the spec's own fields, the names by which engines are used to editing a layer.
_FROZEN = _SPEC_FIELDS | {"spec", "base", "head_size", "is_neox_style"}


class Rotary(torch.nn.Module):
    """A rotary position embedding. It has no parameters, no buffers and no memory of past calls.

    q and k are `[T, H*D]`, `[T, H, D]` or `[B, T, H, D]`; with `heads_first`, `[H, T, D]` or
    `[B, H, T, D]`. Positions have the token dimensions, `[T]` or `[B, T]`, with an optional leading
    axis dimension. The rank of q decides, so a batch of 3 is never mistaken for 3 axes. Positions
    without an axis dimension hold for every axis, and those without a batch for every row.
    """

    spec: RotarySpec
    _spec_text: str

    def __init__(self, spec: RotarySpec) -> None:
        if not isinstance(spec, RotarySpec):
            raise ConfigError(f"Rotary takes a RotarySpec, not {show(spec)}. See get_rope.")
        super().__init__()
        vars(self).update(spec=spec, _spec_text=encode(spec))

    @property
    def head_dim(self) -> int:
        return self.spec.head_dim

    @property
    def rotary_dim(self) -> int:
        return self.spec.rotary_dim

    @overload
    def forward(
        self, positions: Tensor, q: Tensor, k: Tensor, *, heads_first: bool = False
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def forward(
        self, positions: Tensor, q: Tensor, k: None = None, *, heads_first: bool = False
    ) -> tuple[Tensor, None]: ...
    def forward(
        self, positions: Tensor, q: Tensor, k: Tensor | None = None, *, heads_first: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Rotated copies of q and k. Gradients flow to both."""
        return dispatch.rotate(self.spec, self._spec_text, positions, q, k, heads_first)

    def rotate_(
        self, positions: Tensor, q: Tensor, k: Tensor | None = None, *, heads_first: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Rotate q and k in place, and return them. They may be views, such as of a fused qkv."""
        dispatch.rotate_(self.spec, self._spec_text, positions, q, k, heads_first)
        return q, k

    def cos_sin(
        self, positions: Tensor, *, dtype: torch.dtype = torch.float32, per_pair: bool = False
    ) -> tuple[Tensor, Tensor]:
        """cos and sin, with the spec's scale, for callers with an attention kernel of their own.

        Each is `[*tokens, rotary_dim]`, one value for each rotated channel in its own place, or
        with `per_pair`, `[*tokens, rotary_dim / 2]`. The first dimension of `positions` is the axis
        when they are 3-D, or 2-D for a spec with several axes.
        """
        return dispatch.cos_sin(self.spec, self._spec_text, positions, dtype, per_pair)

    def extra_repr(self) -> str:
        spec = self.spec
        shown = ("head_dim", "rotary_dim", "pairing", "num_axes")
        return ", ".join(f"{name}={getattr(spec, name)}" for name in shown)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FROZEN:
            refuse_change(self, name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if name in _FROZEN:
            refuse_change(self, name)
        super().__delattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        # Only the spec is stored, and it carries the format's version.
        state: dict[str, Any] = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_spec_text"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_spec_text": encode(state["spec"])})
