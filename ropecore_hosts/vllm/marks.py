"""Marks in vLLM's graph, which tell our compiler pass what a stretch of operators computes.

vLLM traces M-RoPE, transformers' rotation and a query's quantisation into plain arithmetic. A mark
takes the results of such a stretch and its inputs, and returns the results. The pass removes every
mark before vLLM's own passes run, so what it does not fuse is compiled as it would be without us.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from vllm import ir

from ropecore import Rotary
from ropecore_hosts.engines.trial import Proof

NORM, QUANTISATION = "norm", "quantisation"
# A rotation's mark holds a key of this table. vLLM caches graphs, so the key follows the spec.
ROTARIES: dict[str, Rotary] = {}


@torch.library.custom_op("ropecore_vllm::mark", mutates_args=())
def _mark(results: list[Tensor], inputs: list[Tensor], kind: str, eps: float) -> list[Tensor]:
    return [result.clone() for result in results]


@_mark.register_fake
def _(results: list[Tensor], inputs: list[Tensor], kind: str, eps: float) -> list[Tensor]:
    return [torch.empty_like(result) for result in results]


MARK = torch.ops.ropecore_vllm.mark.default


def key_for(rotary: Rotary) -> str:
    spec = rotary.spec
    fields = (spec.head_dim, spec.inv_freq, spec.scale, spec.pairing, spec.offset, spec.axes)
    key = hashlib.sha256(repr((*fields, spec.num_axes)).encode()).hexdigest()[:16]
    ROTARIES[key] = rotary
    return key


@dataclass(frozen=True, eq=False)
class Rotation:
    """A layer's forward: our kernel when it is run, and its `own` under a mark when it is traced.

    Alone in a graph, our kernel would keep the compiler from fusing the rotation with anything.
    """

    proof: Proof
    key: str | None  # None if the compiler has no pass of ours
    own: Callable[..., Any]

    def __call__(
        self, positions: Tensor, query: Tensor, key: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        if args or kwargs or not self.proof.covers(positions, query, key):
            return self.own(positions, query, key, *args, **kwargs)
        if not torch.compiler.is_compiling():
            return self.proof.rotate(positions, query, key)
        if self.key is None or key is None:
            return self.own(positions, query, key)
        inputs = [positions, query.clone(), key.clone()]  # `own` may write over them.
        return tuple(MARK(list(self.own(positions, query, key)), inputs, self.key, 0.0))


@dataclass(frozen=True, eq=False)
class Quantisation:
    """The forward of an attention layer's `query_quant`, which divides by a fixed scale."""

    own: Callable[..., Any]

    def __call__(self, query: Tensor, scale: Tensor) -> Any:
        result, scale_out = self.own(query, scale)
        if torch.compiler.is_compiling() and scale.numel() == 1:
            (result,) = MARK([result], [query, scale], QUANTISATION, 0.0)
        return result, scale_out


def mark_norms() -> None:
    """For where vLLM traces through its IR ops, as on a CPU. Elsewhere the op is its own mark."""
    op = ir.ops.rms_norm
    others = [name for name in op.get_priority() if name != "ropecore"] or ["native"]
    _NORM_PROVIDERS[:] = [op.impls[name] for name in others]
    op.set_default(["ropecore", *others])


_NORM_PROVIDERS: list[Any] = []


def _is_traced(x: Any, weight: Any, epsilon: Any, variance_size: Any = None) -> bool:
    return torch.compiler.is_compiling() and variance_size is None


@ir.ops.rms_norm.register_impl("ropecore", supports_args=_is_traced)  # type: ignore[untyped-decorator]
def _marked_norm(
    x: Tensor, weight: Tensor | None, epsilon: float, variance_size: int | None = None
) -> Tensor:
    usable = [each for each in _NORM_PROVIDERS if each.supports_args(x, weight, epsilon, None)]
    result = usable[0].func_impl_fn(x, weight, epsilon, None)
    return MARK([result], [x] if weight is None else [x, weight], NORM, epsilon)[0]  # type: ignore[no-any-return]
