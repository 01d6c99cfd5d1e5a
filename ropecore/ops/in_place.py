"""Calls that change the caller's tensors: what may be written, and how a compiler sees it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from ropecore.errors import TensorError
from ropecore.kernels import launch_cache, memory
from ropecore.kernels.operands import Operands, Options, TensorLayout
from ropecore.kernels.shapes import check_are_tensors, check_call, is_number
from ropecore.ops import aliasing, autograd, operators, torch_private, views
from ropecore.ops.operators import is_sharded
from ropecore.ops.torch_private import base_of, is_functional, may_be_copied_wrongly
from ropecore.spec import RotarySpec, decode


def update(spec: RotarySpec, options: Options, x: Operands) -> None:
    check_are_tensors(x)
    x = x._replace(**{name: float(each) for name, each in x.present() if is_number(each)})
    tensors = _tensors(x)
    if autograd.is_plain(tensors) and not any(map(autograd.is_tracked, tensors)):
        operators.update_now(options, x)
        return
    check_call(spec, x, options)
    if x.q is x.k and x.q_out is None:
        raise TensorError("q and k overlap in memory, so they cannot be written in place.")
    if is_compiling() and not _needs_functional_operator(tensors):
        operators.mutating(options, x)[0](options, x)
        if is_dynamo_compiling():
            aliasing.guard_inputs()
    else:
        _update(spec, options, x)


def _tensors(x: Operands) -> list[Tensor]:
    return [each for each in x if isinstance(each, Tensor)]


def _needs_functional_operator(tensors: list[Tensor]) -> bool:
    return (
        torch_private.in_transform()
        or torch_private.in_dual_level()
        or any([is_sharded(each) for each in tensors])  # noqa: C419  (a compiler needs the list)
        or torch.onnx.is_in_onnx_export()
    )


def _update_when_traced(operator: operators.Operator, *arguments: Any) -> None:
    """Unlike code that Dynamo reads, this can see the example's strides, and bases."""
    options, x = operator.parse(arguments)
    _check_example(x)
    _update(decode(options.spec), options, x)


def _check_example(x: Operands) -> None:
    """Refuse overlaps now: where the call takes copies, its kernel will not see them."""
    layouts, addresses = {}, {}
    storages = {name: y.untyped_storage() for name, y in x.present() if isinstance(y, Tensor)}
    for name, storage in storages.items():
        y = getattr(x, name)
        sizes: Any = tuple(
            torch_private.example_values([y.storage_offset(), *y.shape, *y.stride()])
        )
        if None not in sizes:
            layouts[name] = TensorLayout(
                sizes[1 : 1 + y.dim()], sizes[1 + y.dim() :], y.dtype, y.device
            )
            addresses[name] = (id(storage) << 64) + sizes[0] * y.itemsize
    memory.check_writes(Operands(None, None)._replace(**layouts), addresses)


def _update(spec: RotarySpec, options: Options, x: Operands) -> None:
    tensors = _tensors(x)
    only_rotates = x.slots is None and x.old_positions is None and x.q_out is None
    if not (_needs_functional_operator(tensors) or any(map(autograd.is_tracked, tensors))):
        _mutate(options, x)
    elif only_rotates:
        _check_writable(x)
        # A norm's backward needs the values that are about to be overwritten.
        kept = [y if y is None or options.norm is None else y.clone() for y in (x.q, x.k)]
        outs = autograd.outputs(spec, options, x._replace(q=kept[0], k=kept[1]))
        pairs = [(target, out) for (_, target), out in zip(x.written(), outs, strict=False)]
        if torch_private.in_transform() and not is_compiling():
            _try_copies(pairs)
        for target, out in pairs:
            target.copy_(out)
    else:
        raise TensorError(
            "A cache write, a shift or a call with out= has no derivatives, and takes no DTensors, "
            "transforms or ONNX export. Call it under torch.no_grad(), on local tensors."
        )


def _mutate(options: Options, x: Operands) -> None:
    copies = {
        name: y.resolve_neg() for name, y in x.present() if isinstance(y, Tensor) and y.is_neg()
    }
    for name, y in x.written():
        if is_functional(y) and may_be_copied_wrongly(base_of(y)):
            if y.itemsize == 1 and y is not base_of(y) and torch.__version__ < "2.13":
                raise TensorError(
                    f"{name} is a float8 view of a tensor that starts inside its buffer, which "
                    "this torch cannot compile. Use torch 2.13 or later, or call it eagerly."
                )
            copies[name] = operators.opaque_clone(y)
    bases, numbers = views.as_bases(x._replace(**copies))
    operators.mutating(options, x)[1](options, bases, numbers)
    for name, y in x.written():
        if name in copies:
            y.copy_(copies[name])


def _try_copies(pairs: list[tuple[Tensor, Tensor]]) -> None:
    """Copy no channels: a transform refuses a target that lacks a dimension which it maps."""
    try:
        for target, out in pairs:
            target[..., :0].copy_(out[..., :0])
    except RuntimeError as error:
        raise TensorError(f"q or k cannot change in place here: {error} Call the layer.") from None


def _check_writable(x: Operands) -> None:
    """Raise now what copying into k would raise only after q has been written."""
    if is_compiling():
        return
    local = {}
    # Once one view of a tensor has taken values with a gradient, all its views have one.
    tracked = [
        base_of(y)
        for name, y in x.written()
        for source in (y, getattr(x, f"{name}_weight"), getattr(x, f"{name}_bias"))
        if source is not None and source.requires_grad
    ]
    for name, y in x.written():
        if is_sharded(y):
            from ropecore.ops import sharding

            sharding.check_writable(name, y)
        if y.is_inference() and not torch.is_inference_mode_enabled():
            raise TensorError(f"{name} was made in inference mode, so only there can it change.")
        needs_grad = any(base is base_of(y) for base in tracked)
        if needs_grad and torch.is_grad_enabled() and not torch_private.autograd_allows_writes(y):
            raise TensorError(
                f"autograd forbids changing {name} in place: it is a leaf, a view of one or one "
                "made under no_grad, or a result of split, chunk or unbind. Slice it instead, call "
                "the layer, or if no gradient is wanted, use torch.no_grad()."
            )
        local[name] = y.detach().to_local() if is_sharded(y) else y
    has_memory = not (torch_private.in_transform() or torch_private.in_dispatch_mode())
    if has_memory and all(type(y) in launch_cache.PLAIN_TYPES for y in local.values()):
        addresses = {name: y.data_ptr() for name, y in local.items() if not y.is_meta}
        memory.check_writes(memory.layouts_of(Operands(None, **local)), addresses)


for _each, _ in operators.MUTATING:
    _traced = partial(_update_when_traced, _each)
    operators.LIBRARY.impl(_each.op, _traced, "CompositeImplicitAutograd")
