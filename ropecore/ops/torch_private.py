"""Every private name of torch that ropecore uses. Check this file against each new release."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _has_storage,
    _increment_version,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.compiler import is_compiling

__all__ = ["SingleLevelFunction", "enable_single_level_autograd_function"]

# This and _is_tracing have public wrappers, which would add a tenth to a one-token call.
increment_version = _increment_version

F = TypeVar("F", bound=Callable[..., Any])


class SingleLevelFunction(_SingleLevelFunction):
    """The public `Function` would hand a call to torch.func, which has dispatched it already."""

    apply: Callable[..., Any]
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)


def unwatched() -> bool:
    """Whether no compiler, tracer, mode or transform needs to see a call as an operator."""
    return not (
        is_compiling()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def in_transform() -> bool:
    """Whether one of torch.func's transforms is running."""
    return _are_functorch_transforms_active()


def in_dispatch_mode() -> bool:
    return _len_torch_dispatch_stack() > 0


def in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def holds_its_values(x: Tensor) -> bool:
    """Not so for lazily negated tensors, autograd's lazy zeros and its batched gradients."""
    return _has_storage(x) and not (x.is_neg() or x._is_zerotensor())


def forward_mode(enabled: bool) -> contextlib.AbstractContextManager[Any]:
    return forward_ad._set_fwd_grad_enabled(enabled)


def below_autograd(operator: Any, keys: torch.DispatchKeySet, *arguments: Any) -> Callable[[], Any]:
    """A function that continues an operator's call after its autograd kernel."""
    keys = keys & torch._C._after_autograd_keyset
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def call() -> Any:
        # A Function switches both modes off, but an outer transform still needs them.
        with (
            torch.set_grad_enabled(modes[0]),
            forward_mode(modes[1]),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return operator.redispatch(keys, *arguments)

    return call


def autograd_allows_writes(x: Tensor) -> bool:
    base = x if x._base is None else x._base
    if base.is_leaf and (base.requires_grad or x.requires_grad):
        return False
    autograd = torch._C._autograd
    return x is base or autograd._get_creation_meta(x) == autograd.CreationMeta.DEFAULT


def is_functional(x: Tensor) -> bool:
    """Whether a compiler is removing the mutations from the graph that holds `x`."""
    return isinstance(x, FunctionalTensor)


def base_of(x: Tensor) -> Tensor:
    """The tensor of which `x` is a view, as that compiler sees it, or `x` itself."""
    base = (
        getattr(x, "_inference_mode_base", None) if torch.is_inference_mode_enabled() else x._base
    )
    return x if base is None else base


def may_get_a_symbolic_offset(x: Any) -> bool:
    """Whether `x` has one, or is made from a tensor that has one and could take its place.

    Inductor drops a clone, or a product with 1, whose input has the same shape and strides.
    """
    from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

    mode: Any = get_proxy_mode()
    traced = mode and get_proxy_slot(x.from_functional(), mode.tracer, None)
    nodes, seen = [traced.proxy.node] if traced else [], set()
    while nodes:
        node = nodes.pop()
        value = node.meta.get("val")
        if (
            node in seen
            or not isinstance(value, Tensor)
            or _traced_layout(value) != _traced_layout(x)
        ):
            continue
        if not isinstance(value.storage_offset(), int):
            return True
        seen.add(node)
        nodes += node.all_input_nodes
    return not isinstance(x.storage_offset(), int)


def _traced_layout(x: Tensor) -> list[int | None]:
    return [*example_values(x.shape), *example_values(x.stride())]


def example_values(sizes: Any) -> Iterator[int | None]:
    """What symbolic sizes are in the example being traced, without adding guards on them."""
    return (size if isinstance(size, int) else size.node.hint for size in sizes)


def run_while_tracing(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without its second of importing the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@run_while_tracing
def pin_aliased_inputs() -> None:
    """Guard the offsets of a graph's inputs that share memory with what its last call writes.

    torch merges such inputs into their base, and makes them again at the offsets that it traced,
    with no guard: the next layer's views of one cache would write into the first layer's. The
    offsets also become the call's first argument, and so a part of the compiler's cache key.
    """
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import TensorProperty, TensorPropertySource
    from torch._dynamo.symbolic_convert import InstructionTranslator

    output: Any = InstructionTranslator.current_tx().output
    call = next(node for node in reversed(output.graph.nodes) if node.op == "call_function")
    offsets = []
    for declared, given in zip(call.target._schema.arguments, call.args, strict=True):
        if given is None or not (declared.alias_info and declared.alias_info.is_write):
            continue
        storage = given.meta["example_value"].untyped_storage()
        inputs = [x for x in output.graphargs if isinstance(x.fake_tensor, Tensor)]
        inputs = [x for x in inputs if x.fake_tensor.untyped_storage() is storage]
        if not _interleave([x.fake_tensor for x in inputs]):
            continue
        for each in inputs:
            if isinstance(offset := each.fake_tensor.storage_offset(), int):
                source = TensorPropertySource(each.source, TensorProperty.STORAGE_OFFSET)
                install_guard(source.make_guard(GuardBuilder.EQUALS_MATCH))
                offsets.append(offset)
    call.update_arg(0, offsets)


def _interleave(views: list[Tensor]) -> bool:
    """Whether any of these views of one storage begins before another ends."""
    spans = []
    for x in views:
        reach = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
        start, stop = example_values([x.storage_offset(), x.storage_offset() + reach + 1])
        spans.append(((start or 0) * x.itemsize, (stop or 0) * x.itemsize))
    return any(later[0] < earlier[1] for earlier, later in pairwise(sorted(spans)))
