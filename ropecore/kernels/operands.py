"""One kernel call: a record of named operands, and the options that are not tensors.

The memory checks, the launch cache and the C code all walk this record, so an operand that is
added here needs only its shape check, its `View`, and the kernels' code that uses it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch


class Operands(NamedTuple):
    """Tensors, or None for those that a call lacks. The enum in csrc/job.h has the same order.

    Without `q_out`, q and k change in place. With it, an output may be exactly its own input, and
    a k without `k_out` goes to the cache alone. With `q_grad`, the call is the backward pass of a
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
    k_scale: Any = None  # every scale may be a number
    v_scale: Any = None
    v_norm_eps: Any = None  # a number
    v_weight: Any = None
    q_scale: Any = None
    lengths: Any = None  # of each token's sequence, which the frequencies may follow
    peak: Any = None  # without lengths: the largest position, which is 1 less than that length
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
        results = ("q", "k") if self.q_out is None else ("q_out", "k_out")
        changed = (*results, "k_cache", "v_cache")
        return [(name, value) for name, value in self.present() if name in changed]

    def with_parameters(self, parameters: Sequence[Any]) -> "Operands":
        return self._replace(**dict(zip(PARAMETERS, parameters, strict=True)))

    @property
    def parameters(self) -> tuple[Any, Any, Any, Any]:
        return self.q_weight, self.k_weight, self.q_bias, self.k_bias


PARAMETERS = ("q_weight", "k_weight", "q_bias", "k_bias")
SCALES = ("q_scale", "k_scale", "v_scale")


class Norm(NamedTuple):
    """The fields of a `QKNorm` that are not tensors."""

    eps: float
    kind: str
    weight_offset: float
    across_heads: bool
    after_rotation: bool
    only: str | None = None  # never set in a backward pass, which takes each side by itself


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
    device: torch.device | None
    aligned: bool = True  # to 16 bytes, the widest access on a GPU
