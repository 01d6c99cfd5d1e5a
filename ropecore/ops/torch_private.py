"""Every private name of torch that ropecore uses. Check this file against each new release."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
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
storage_address = torch._C._storage_address  # type: ignore[attr-defined]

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


def autograd_base(x: Tensor) -> Tensor | None:
    return x._base


def is_functional(x: Tensor) -> bool:
    """Whether a compiler is removing the mutations from the graph that holds `x`."""
    return isinstance(x, FunctionalTensor)


def base_of(x: Tensor) -> Tensor:
    """The tensor of which `x` is a view, as that compiler sees it, or `x` itself."""
    base = (
        getattr(x, "_inference_mode_base", None) if torch.is_inference_mode_enabled() else x._base
    )
    return x if base is None else base


def may_be_copied_wrongly(x: Any) -> bool:
    """Whether Inductor could lose the offset of `x`, or of a tensor that may take its place.

    It drops a clone, or a product with 1, whose input has the same shape and strides.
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
        if _has_fragile_offset(value):
            return True
        seen.add(node)
        nodes += node.all_input_nodes
    return _has_fragile_offset(x)


def _has_fragile_offset(x: Tensor) -> bool:
    """Inductor's copy of an input takes a symbolic offset for 0, and before 2.13, every offset."""
    offset = x.storage_offset()
    return not isinstance(offset, int) or (offset > 0 and torch.__version__ < "2.13")


def _traced_layout(x: Tensor) -> list[int | None]:
    return [*example_values(x.shape), *example_values(x.stride())]


def example_values(sizes: Any) -> Iterator[int | None]:
    """What symbolic sizes are in the example being traced, without adding guards on them."""
    return (size if isinstance(size, int) else size.node.hint for size in sizes)


def run_while_tracing(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without its second of importing the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def guard_when_traced(make_test: Callable[..., Any]) -> None:
    """Guard the inputs that share a storage with an operand of the operator just traced.

    `make_test(examples, written)` gives a function of those inputs, whose answer must stay the
    same. Inputs join a graph on their first use, so this waits until the graph is complete.
    """
    from torch._dynamo.symbolic_convert import InstructionTranslator

    output: Any = InstructionTranslator.current_tx().output
    calls = vars(output).setdefault("ropecore_calls", [])
    if not calls:
        output.add_graph_finalizer(partial(_install_guard, output, calls, make_test))
    calls.append(next(node for node in reversed(output.graph.nodes) if node.op == "call_function"))


def _install_guard(output: Any, calls: list[Any], make_test: Any, module: Any) -> None:
    from torch._dynamo.guards import _get_closure_vars, install_guard

    is_written: dict[int, bool] = {}
    for call in calls:
        for declared, given in zip(call.target._schema.arguments, call.args, strict=True):
            example = getattr(given, "meta", {}).get("example_value")
            if isinstance(example, Tensor):
                address = storage_address(example)
                is_written[address] = is_written.get(address) or declared.alias_info is not None
    inputs = [x for x in output.graphargs if isinstance(x.fake_tensor, Tensor)]
    inputs = [x for x in inputs if _has_storage(x.fake_tensor)]
    inputs = [x for x in inputs if storage_address(x.fake_tensor) in is_written]
    written = {i for i, x in enumerate(inputs) if is_written[storage_address(x.fake_tensor)]}
    if not written:
        return
    test = make_test([x.fake_tensor for x in inputs], written)
    answer = test(*(x.example for x in inputs))
    # As an argument, the answer is also a part of the key of the compiler's caches.
    calls[0].update_arg(0, answer)
    calls[0].graph.owning_module.recompile()
    code = [f"ropecore_sharing({', '.join(x.source.name for x in inputs)}) == {answer}"]

    def shares_memory_as_traced(builder: Any, guard: Any) -> None:
        names = {**_get_closure_vars(), "ropecore_sharing": test}
        builder.add_python_lambda_leaf_guard_to_root(code, code, closure_vars=names)

    install_guard(inputs[0].source.make_guard(shares_memory_as_traced))
