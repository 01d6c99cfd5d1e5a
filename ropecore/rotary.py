"""`Rotary`: the layer that applies a spec to queries and keys."""

from __future__ import annotations

import dataclasses
from functools import lru_cache
from typing import Any, overload

import torch
from torch import Tensor

from ropecore.errors import ConfigError, RopeError, show
from ropecore.kernels.options import KVWrite, QKNorm
from ropecore.ops import routing
from ropecore.ops.cos_sin import cos_sin
from ropecore.spec import RotarySpec, decode, encode, refuse_change

_SPEC_FIELDS = frozenset(field.name for field in dataclasses.fields(RotarySpec))
# Besides the spec's own fields, the names by which engines are used to editing a layer.
_FROZEN = _SPEC_FIELDS | {"spec", "base", "head_size", "is_neox_style"}


class Rotary(torch.nn.Module):
    """A rotary position embedding. It has no parameters, no buffers and no memory of past calls.

    q and k are `[T, H*D]`, `[T, H, D]` or `[B, T, H, D]`; with `heads_first`, `[H, T, D]` or
    `[B, H, T, D]`. Positions have the token dimensions, `[T]` or `[B, T]`, with an optional leading
    axis dimension. With a 4-D q, 3 axes are `[3, 1, T]` or `[3, B, T]`. Positions without an axis
    dimension hold for every axis, and those without a batch for every row.

    `lengths`, `[T]` or `[B, T]`, holds the length of each token's own sequence. Frequencies that
    follow the length take it from there, and otherwise from the call's largest position.
    """

    spec: RotarySpec
    _spec_text: str
    _unscaled_text: str
    _shifts_keys = True  # A model says otherwise where its norm does not commute with a rotation.

    def __init__(self, spec: RotarySpec) -> None:
        if not isinstance(spec, RotarySpec):
            raise ConfigError(f"Rotary takes a RotarySpec, not {show(spec)}. See get_rope.")
        super().__init__()
        vars(self).update(spec=spec, **_derived(spec))

    @property
    def head_dim(self) -> int:
        return self.spec.head_dim

    @property
    def rotary_dim(self) -> int:
        return self.spec.rotary_dim

    @overload
    def forward(
        self, positions: Tensor, q: Tensor, k: Tensor, *, out: None = None, **options: Any
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def forward(
        self, positions: Tensor, q: Tensor, k: Tensor | None = None, **options: Any
    ) -> tuple[Tensor, Tensor | None]: ...
    def forward(  # type: ignore[misc]
        self,
        positions: Tensor,
        q: Tensor,
        k: Tensor | None = None,
        *,
        heads_first: bool = False,
        norm: QKNorm | None = None,
        lengths: Tensor | None = None,
        write: KVWrite | None = None,
        out: tuple[Tensor, Tensor | None] | None = None,
        q_scale: float | Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Rotated copies of q and k. Gradients flow to both, and to the norm's parameters.

        With `write` or `out`, there are no gradients. An output may be its own input. `q_out` may
        be float8, and gets q over `q_scale`. With a write, `k_out` may be None.
        """
        spec, text = self.spec, self._spec_text
        if write is None and out is None and q_scale is None:
            return routing.rotate(spec, text, positions, q, k, heads_first, norm, lengths)
        out = routing.checked_out(out, q, k)
        routing.update(spec, text, positions, q, k, heads_first, norm, write, lengths, out, q_scale)
        return out

    def rotate_(
        self,
        positions: Tensor,
        q: Tensor,
        k: Tensor | None = None,
        *,
        heads_first: bool = False,
        norm: QKNorm | None = None,
        lengths: Tensor | None = None,
        write: KVWrite | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Rotate q and k in place, and return them. They may be views, such as of a fused qkv.

        `norm` normalises them in the same pass, and `write` stores k and v in a cache.
        """
        spec, text = self.spec, self._spec_text
        routing.update(spec, text, positions, q, k, heads_first, norm, write, lengths)
        return q, k

    def shift_(
        self,
        old_positions: Tensor,
        new_positions: Tensor,
        k: Tensor,
        *,
        slots: Tensor | None = None,
        heads_first: bool = False,
    ) -> Tensor:
        """Turn keys that were rotated for `old_positions` into those for `new_positions`.

        With `slots`, `k` is a cache, as in `KVWrite`, and the positions are those of these slots.
        Each shift rounds again, so do not shift the same keys over and over. Keys that took a
        weighted or layer norm after their rotation cannot be shifted: such a model's layers refuse.
        """
        if not self._shifts_keys:
            raise RopeError(
                "This model's norm changes each channel of a key after its rotation, so keys "
                "cannot be shifted. Rotate them afresh from an unrotated copy."
            )
        spec, text = self.spec, self._unscaled_text
        routing.shift_(spec, text, old_positions, new_positions, k, slots, heads_first)
        return k

    def cos_sin(
        self, positions: Tensor, *, dtype: torch.dtype = torch.float32, per_pair: bool = False
    ) -> tuple[Tensor, Tensor]:
        """cos and sin, with the spec's scale, for callers with an attention kernel of their own.

        Each is `[*tokens, rotary_dim]`, one value for each rotated channel in its own place, or
        with `per_pair`, `[*tokens, rotary_dim / 2]`. The first dimension of `positions` is the axis
        when they are 3-D, or 2-D for a spec with several axes.
        """
        return cos_sin(self.spec, self._spec_text, positions, dtype, per_pair)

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
        return {name: state[name] for name in state if name not in _derived(self.spec)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | _derived(state["spec"]))


def _derived(spec: RotarySpec) -> dict[str, Any]:
    return {"_spec_text": encode(spec), "_unscaled_text": _unscaled(encode(spec))}


@lru_cache(maxsize=256)
def _unscaled(text: str) -> str:
    return encode(decode(text).replace(scale=1.0))
