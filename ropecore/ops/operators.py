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
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from ropecore.errors import TensorError
from ropecore.kernels import eager

POSITIONS_TRACKED = "positions require a gradient, which is not computed. Detach them."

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


def _autograd(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
    """The operator's autograd kernel.

    `torch.library.register_autograd` will not do: it drops forward-mode tangents without a word,
    and fails under torch.func. This one works a level at a time, as torch's own kernels do.
    """
    keys = keys & torch._C._after_autograd_keyset
    tracked = [_is_tracked(x) for x in arguments[:3]]
    if tracked[0]:
        raise TensorError(POSITIONS_TRACKED)
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def below_autograd() -> Any:
        # A Function switches both modes off, but an outer transform still needs them.
        with (
            torch.set_grad_enabled(modes[0]),
            forward_ad._set_fwd_grad_enabled(modes[1]),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return rotate.redispatch(keys, *arguments)

    if not any(tracked):
        return below_autograd()
    # Function's own apply would hand the call to torch.func, which has dispatched it already.
    one_level: Any = super(torch.autograd.Function, _Derivatives)
    with enable_single_level_autograd_function():
        return one_level.apply(*arguments, below_autograd, tracked[1:])


def _is_tracked(x: Tensor) -> bool:
    """Whether backward or forward mode follows `x`."""
    if x.requires_grad and torch.is_grad_enabled():
        return True
    # A compiled graph enters forward mode's one level without telling Python.
    may_be_dual = forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    return may_be_dual and forward_ad.unpack_dual(x, level=0).tangent is not None


def rotate_duals(positions: Tensor, q: Tensor, k: Tensor, spec: str, peak: Tensor | None) -> Any:
    """Rotate values and tangents apart: in a compiled `dual_level`, `_autograd` cannot see them."""
    if forward_ad.unpack_dual(positions).tangent is not None:
        raise TensorError(POSITIONS_TRACKED)
    (q, q_tangent), (k, k_tangent) = forward_ad.unpack_dual(q), forward_ad.unpack_dual(k)
    outputs = list(rotate(positions, q, k, spec, peak, False))
    for index, tangent in enumerate((q_tangent, k_tangent)):
        if tangent is not None:
            turned, _ = rotate(positions, tangent, no_heads(tangent), spec, peak, False)
            outputs[index] = forward_ad.make_dual(outputs[index], turned)
    return outputs


class _Derivatives(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        positions, _, _, ctx.spec, peak, ctx.transpose, below_autograd, ctx.tracked = arguments
        ctx.save_for_backward(positions, peak)
        ctx.save_for_forward(positions, peak)
        outputs = below_autograd()
        # A frozen k, such as one in a cache, must not join the graph because q has.
        pairs = zip(outputs, ctx.tracked, strict=True)
        ctx.mark_non_differentiable(*(out for out, tracked in pairs if not tracked))
        return outputs

    @staticmethod
    def backward(ctx: Any, q_grad: Tensor, k_grad: Tensor) -> tuple[Tensor | None, ...]:
        # The transpose, not the negated angle: a pair's two channels may follow different axes.
        positions, peak = ctx.saved_tensors
        if is_sharded(positions):  # For an unused output, autograd makes plain zeros.
            from ropecore.integrations.dtensor import replicated

            q_grad, k_grad = replicated(q_grad, positions), replicated(k_grad, positions)
        grads = rotate(positions, q_grad, k_grad, ctx.spec, peak, not ctx.transpose)
        return None, *grads, *[None] * 5

    @staticmethod
    def jvp(ctx: Any, _: Any, q_tangent: Tensor, k_tangent: Tensor, *constants: Any) -> Any:
        positions, peak = ctx.saved_tensors
        # Forward mode is off in here, and an outer level of it has to see this call.
        with forward_ad._set_fwd_grad_enabled(True):
            tangents = rotate(positions, q_tangent, k_tangent, ctx.spec, peak, ctx.transpose)
        return tuple(x if on else None for x, on in zip(tangents, ctx.tracked, strict=True))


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
    outputs = [out.unflatten(0, rows) for out in outputs]
    # What all samples share stays shared, or it could not be written back in place.
    shared = [in_dims[0] is None and dim is None and info.batch_size > 0 for dim in in_dims[1:3]]
    return (
        tuple(out[0] if same else out for out, same in zip(outputs, shared, strict=True)),
        tuple(None if same else 0 for same in shared),
    )


_LIBRARY.impl("rotate", _run, "CompositeExplicitAutograd")
torch.library.register_fake(rotate, _fake, lib=_LIBRARY)
_LIBRARY.impl("rotate", _autograd, "Autograd", with_keyset=True)
torch.library.register_vmap(rotate, _vmap, lib=_LIBRARY)
