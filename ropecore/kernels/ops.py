"""The rotation as a torch operator, for autograd, compilers, transforms and tensor subclasses.

`torch.ops.ropecore.rotate(positions, q, k, spec, peak, transpose)` takes positions
`[axes or 1, B or 1, T]` and q and k `[B, T, H, D]`; a missing k has no heads. `spec` is the spec's
versioned text, so an exported program is complete in itself. `peak` is the largest position, for
length-dependent specs. It is an argument so that shards of one sequence can agree on it.

There is no mutating operator: with dynamic shapes, Inductor in torch 2.13 drops the storage offset
of a view that is passed to one, and the result is silently wrong.
"""

from typing import Any

import torch
from torch import Tensor

from ropecore.kernels import eager

_LIBRARY = torch.library.Library("ropecore", "DEF")
_LIBRARY.define(
    "rotate(Tensor positions, Tensor q, Tensor k, str spec, Tensor? peak, bool transpose)"
    " -> (Tensor, Tensor)",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
)
rotate = torch.ops.ropecore.rotate.default


def no_heads(like: Tensor) -> Tensor:
    """What stands in for a missing k."""
    return like.new_empty((like.shape[0], like.shape[1], 0, like.shape[3]))


def is_sharded(x: Tensor | None) -> bool:
    """Whether `x` is a DTensor, without importing that class, which takes a second."""
    return type(x) is not Tensor and hasattr(x, "placements")


def _run(
    positions: Tensor, q: Tensor, k: Tensor, spec: str, peak: Tensor | None, transpose: bool
) -> tuple[Tensor, Tensor | None]:
    if peak is not None:
        spec = eager.text_at_peak(spec, peak)
    return eager.rotate(spec, positions, q, k, False, transpose)


def _fake(
    positions: Tensor, q: Tensor, k: Tensor, spec: str, peak: Tensor | None, transpose: bool
) -> tuple[Tensor, Tensor]:
    return torch.empty_like(q), torch.empty_like(k)


class Rotate(torch.autograd.Function):
    """The operator's derivatives. torch.func and forward mode need them in this form."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        positions: Tensor, q: Tensor, k: Tensor, spec: str, peak: Tensor | None, transpose: bool
    ) -> Any:
        return rotate(positions, q, k, spec, peak, transpose)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        positions, _, _, ctx.spec, peak, ctx.transpose = inputs
        ctx.save_for_backward(positions, peak)
        ctx.save_for_forward(positions, peak)

    @staticmethod
    def backward(ctx: Any, q_grad: Tensor, k_grad: Tensor) -> tuple[Tensor | None, ...]:
        # The transpose, not the negated angle: a pair's two channels may follow different axes.
        positions, peak = ctx.saved_tensors
        if is_sharded(positions):  # For an unused output, autograd makes plain zeros.
            from ropecore.integrations.dtensor import replicated

            q_grad, k_grad = replicated(q_grad, positions), replicated(k_grad, positions)
        q_grad, k_grad = apply(positions, q_grad, k_grad, ctx.spec, peak, not ctx.transpose)
        return None, q_grad, k_grad, None, None, None

    @staticmethod
    def jvp(ctx: Any, _: Any, q_tangent: Tensor, k_tangent: Tensor, *constants: Any) -> Any:
        positions, peak = ctx.saved_tensors
        return apply(positions, q_tangent, k_tangent, ctx.spec, peak, ctx.transpose)


def apply(
    positions: Tensor, q: Tensor, k: Tensor, spec: str, peak: Tensor | None, transpose: bool
) -> Any:
    """Call the operator in the way that the current context can differentiate."""
    if torch.compiler.is_compiling() or not (
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    ):
        return rotate(positions, q, k, spec, peak, transpose)
    return Rotate.apply(positions, q, k, spec, peak, transpose)


def _vmap(
    info: Any,
    in_dims: tuple[int | None, ...],
    positions: Tensor,
    q: Tensor,
    k: Tensor,
    spec: str,
    peak: Tensor | None,
    transpose: bool,
) -> Any:
    def stacked(x: Tensor, dim: int | None) -> Tensor:
        return x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)

    positions, q, k = (stacked(x, dim) for x, dim in zip((positions, q, k), in_dims, strict=False))
    if peak is not None and in_dims[4] is not None:  # Each sample has its own frequencies.
        samples = zip(positions, q, k, peak, strict=True)
        results = [rotate(*tensors, spec, own, transpose) for *tensors, own in samples]
        return tuple(torch.stack(parts) for parts in zip(*results, strict=True)), (0, 0)
    rows = q.shape[:2]
    positions = positions.transpose(0, 1).expand(-1, *rows, -1).flatten(1, 2)
    outputs = rotate(positions, q.flatten(0, 1), k.flatten(0, 1), spec, peak, transpose)
    return tuple(out.unflatten(0, rows) for out in outputs), (0, 0)


_LIBRARY.impl("rotate", _run, "CompositeExplicitAutograd")
torch.library.register_fake(rotate, _fake, lib=_LIBRARY)
torch.library.register_autograd(
    rotate, Rotate.backward, setup_context=Rotate.setup_context, lib=_LIBRARY
)
torch.library.register_vmap(rotate, _vmap, lib=_LIBRARY)
