"""The torch operators, through which autograd, compilers and tensor subclasses see a call.

Exported programs hold these schemas, with their argument names, so new work gets a new operator.
`spec` is the spec's versioned text, which makes an exported program complete in itself.

The functional operators take positions `[axes or 1, B or 1, T]`, and q and k `[B, T, H, D]`; a
missing k has no heads. `peak` is the largest position, for specs that follow the length. It is an
argument so that shards of one sequence can agree on it. The mutating ones take the layer's own
layouts: `update_` decides how a call can be compiled, and `update_bases_` runs the kernel.
"""

from typing import Any

import torch
from torch import Tensor

from ropecore.kernels import launch_cache
from ropecore.kernels.operands import Norm, Operands, Options
from ropecore.ops import views
from ropecore.ops.torch_private import increment_version

_PARAMETERS = "Tensor? q_weight, Tensor? k_weight, Tensor? q_bias, Tensor? k_bias"
_NORM = "float eps, str kind, float weight_offset, bool across_heads, bool after_rotation"
_NORM_ROTATE = (
    f"Tensor positions, Tensor q, Tensor k, {_PARAMETERS}, Tensor? peak, str spec, {_NORM}"
)
_UPDATE = (
    f"Tensor positions, Tensor(a!)? q, Tensor(b!)? k, {_PARAMETERS}, Tensor? slots, "
    "Tensor(c!)? k_cache, Tensor? v, Tensor(d!)? v_cache, Tensor? old_positions, Tensor? k_scale, "
    "Tensor? v_scale, float? k_scale_number, float? v_scale_number, str spec, bool heads_first, "
    f"{_NORM}"
)
_UPDATE_TENSORS = (*Operands._fields[:3], *Operands._fields[5:13], "old_positions")
_NO_NORM = Norm(0.0, "", 0.0, False, False)

LIBRARY = torch.library.Library("ropecore", "DEF")


def _define(schema: str, layouts: torch.Tag = torch.Tag.needs_exact_strides) -> Any:
    LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, layouts))
    return getattr(torch.ops.ropecore, schema.partition("(")[0]).default


rotate = _define(
    "rotate(Tensor positions, Tensor q, Tensor k, str spec, Tensor? peak, bool transpose)"
    " -> (Tensor, Tensor)"
)
norm_rotate = _define(f"norm_rotate({_NORM_ROTATE}) -> (Tensor, Tensor)")
norm_rotate_backward = _define(
    f"norm_rotate_backward(Tensor q_grad, Tensor k_grad, {_NORM_ROTATE})"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
)
update_ = _define(f"update_(int[] input_offsets, {_UPDATE}) -> ()")
# With exact strides, Inductor would also trust the offsets that it traced, which it then changes.
update_bases_ = _define(
    f"update_bases_(SymInt[] views, {_UPDATE}) -> ()", torch.Tag.needs_fixed_stride_order
)
# A clone that no compiler can drop.
opaque_clone = _define("opaque_clone(Tensor x) -> Tensor")


def no_heads(like: Tensor) -> Tensor:
    """What stands in for a missing k."""
    return like.new_empty((like.shape[0], like.shape[1], 0, like.shape[3]))


def is_sharded(x: object) -> bool:
    """Whether `x` is a DTensor, without importing that class, which takes a second."""
    return type(x) is not Tensor and hasattr(x, "placements")


def rotate_call(*arguments: Any) -> tuple[Options, Operands]:
    positions, q, k, spec, peak, transpose = arguments
    return Options(spec, transpose=transpose), Operands(positions, q, k, peak=peak)


def norm_rotate_arguments(options: Options, x: Operands) -> tuple[Any, ...]:
    return x.positions, x.q, x.k, *x.parameters, x.peak, options.spec, *(options.norm or ())


def norm_rotate_call(*arguments: Any) -> tuple[Options, Operands]:
    operands = Operands(*arguments[:3])._replace(peak=arguments[7]).with_parameters(arguments[3:7])
    return Options(arguments[8], norm=Norm(*arguments[9:])), operands


def backward_call(q_grad: Tensor, k_grad: Tensor, *arguments: Any) -> tuple[Options, Operands]:
    options, operands = norm_rotate_call(*arguments)
    return options, operands._replace(q_grad=q_grad, k_grad=k_grad)


def update_arguments(options: Options, x: Operands) -> tuple[Any, ...]:
    return (
        *[getattr(x, name) for name in _UPDATE_TENSORS],
        *[scale if isinstance(scale, Tensor) else None for scale in (x.k_scale, x.v_scale)],
        *[None if isinstance(scale, Tensor) else scale for scale in (x.k_scale, x.v_scale)],
        options.spec,
        options.heads_first,
        *(options.norm or _NO_NORM),
    )


def update_call(*arguments: Any) -> tuple[Options, Operands]:
    k_scale, v_scale, k_number, v_number, spec, heads_first, *rest = arguments[
        len(_UPDATE_TENSORS) :
    ]
    operands = Operands(
        **dict(zip(_UPDATE_TENSORS, arguments, strict=False)),
        k_scale=k_number if k_scale is None else k_scale,
        v_scale=v_number if v_scale is None else v_scale,
    )
    norm = Norm(*rest)
    return Options(spec, heads_first, norm if norm.kind else None), operands


def update_now(options: Options, operands: Operands) -> None:
    launch_cache.run(options, operands)
    # Otherwise a backward pass that saved one of them would silently use the changed values.
    increment_version([x for _, x in operands.written()])


def _update_bases(numbers: list[int], *arguments: Any) -> None:
    options, bases = update_call(*arguments)
    with views.restored(bases, numbers) as operands:
        update_now(options, operands)


def _outputs(options: Options, operands: Operands) -> tuple[Tensor, Tensor | None]:
    if operands.k.numel():
        return launch_cache.with_outputs(options, operands)
    # A tensor without memory has no signature, and would be checked anew in every call.
    q_out, _ = launch_cache.with_outputs(options, operands._replace(k=None))
    return q_out, torch.empty_like(operands.k)


def _fake_outputs(positions: Tensor, q: Tensor, k: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return torch.empty_like(q), torch.empty_like(k)


def _gradients(*arguments: Any) -> tuple[Tensor, ...]:
    return filled(launch_cache.gradients(*backward_call(*arguments)))


def _fake_gradients(*arguments: Any) -> tuple[Tensor, ...]:
    _, x = backward_call(*arguments)
    return filled([y if y is None else torch.empty_like(y) for y in (x.q, x.k, *x.parameters)])


def filled(grads: list[Any]) -> tuple[Tensor, ...]:
    """An operator cannot return None, so an absent parameter's gradient is empty."""
    return tuple(grads[0].new_empty(0) if grad is None else grad for grad in grads)


for _operator, _real, _fake in (
    (rotate, lambda *arguments: _outputs(*rotate_call(*arguments)), _fake_outputs),
    (norm_rotate, lambda *arguments: _outputs(*norm_rotate_call(*arguments)), _fake_outputs),
    (norm_rotate_backward, _gradients, _fake_gradients),
    (update_bases_, _update_bases, lambda *_: None),
    (opaque_clone, torch.clone, torch.empty_like),
):
    LIBRARY.impl(_operator, _real, "CompositeExplicitAutograd")
    torch.library.register_fake(_operator, _fake, lib=LIBRARY)
