"""One kernel call: a record of named operands, and the options that are not tensors.

The memory checks, the launch cache and the C code all walk this record, so an operand that is
added here needs only its shape check, its `View`, and the kernels' code that uses it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch


class Operands(NamedTuple):
    """Tensors, or None for those that a call lacks. The enum in csrc/job.h has the same order.

    Without outputs, q and k change in place. With `q_grad`, the call is the backward pass of a
    norm and rotation, and its outputs take the gradients of q and k. With `old_positions`, it
    shifts k, which is a cache if there are `slots`.
    """

    positions: Any
    q: Any
    k: Any = None
    q_out: Any = None
    k_out: Any = None
    q_weight: Any = None
    k_weight: Any = None
    q_bias: Any = None
    k_bias: Any = None
    slots: Any = None
    k_cache: Any = None
    v: Any = None
    v_cache: Any = None
    k_scale: Any = None  # either scale may be a number
    v_scale: Any = None
    peak: Any = None  # the largest position, where a spec follows the length
    old_positions: Any = None
    q_grad: Any = None
    k_grad: Any = None
    q_weight_grad: Any = None
    k_weight_grad: Any = None
    q_bias_grad: Any = None
    k_bias_grad: Any = None

    def present(self) -> list[tuple[str, Any]]:
        pairs = zip(self._fields, self, strict=True)
        return [(name, value) for name, value in pairs if value is not None]

    def written(self) -> list[tuple[str, Any]]:
        """The operands of the caller's that the call changes. Outputs are our own, and new."""
        changed = ("q", "k", "k_cache", "v_cache") if self.q_out is None else ()
        return [(name, value) for name, value in self.present() if name in changed]

    def with_parameters(self, parameters: Sequence[Any]) -> "Operands":
        return self._replace(**dict(zip(PARAMETERS, parameters, strict=True)))

    @property
    def parameters(self) -> tuple[Any, Any, Any, Any]:
        return self.q_weight, self.k_weight, self.q_bias, self.k_bias


PARAMETERS = ("q_weight", "k_weight", "q_bias", "k_bias")
SCALES = ("k_scale", "v_scale")


class Norm(NamedTuple):
    """The fields of a `QKNorm` that are not tensors."""

    eps: float
    kind: str
    weight_offset: float
    across_heads: bool
    after_rotation: bool


class Options(NamedTuple):
    spec: str  # as versioned text
    heads_first: bool = False
    norm: Norm | None = None
    transpose: bool = False  # apply the transposed matrix, as a rotation's backward pass does


class TensorLayout(NamedTuple):
    """A tensor without its data."""

    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype
    device: torch.device
    aligned: bool = True  # to 16 bytes, the widest access on a GPU
