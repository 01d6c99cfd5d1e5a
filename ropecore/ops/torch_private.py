"""Every private name of torch that ropecore uses. Check this file against each new release."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _has_storage,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
)
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.compiler import is_compiling
from torch.jit import is_tracing  # type: ignore[attr-defined]

__all__ = ["SingleLevelFunction", "enable_single_level_autograd_function"]

F = TypeVar("F", bound=Callable[..., Any])


class SingleLevelFunction(_SingleLevelFunction):
    """The public `Function` would hand a call to torch.func, which has dispatched it already."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)


def unwatched() -> bool:
    """Whether no compiler, tracer, mode or transform needs to see a call as an operator."""
    return not (
        is_compiling()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or is_tracing()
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
    if x._base is None:
        return not x.is_leaf
    autograd = torch._C._autograd
    return not x._base.is_leaf and autograd._get_creation_meta(x) == autograd.CreationMeta.DEFAULT


def view_base(x: Tensor) -> Tensor | None:
    """The tensor of which `x` is a view, as a compiler's functionalization will see it."""
    return getattr(x, "_inference_mode_base", None) if x._base is None else x._base


def example_values(sizes: Any) -> Iterator[int | None]:
    """What symbolic sizes are in the example being traced, without adding guards on them."""
    return (size if isinstance(size, int) else size.node.hint for size in sizes)


def run_while_tracing(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without its second of importing the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
