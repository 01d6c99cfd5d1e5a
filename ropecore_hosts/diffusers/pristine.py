"""Whether a rope module is still what the model's own code builds from its config.

People extend these models by replacing, hooking or editing that module, and such a change may show
only on large inputs. So it is compared with a new one, before the patch and on every call.
"""

import inspect
import sys
from collections.abc import Iterable
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

import torch
from diffusers.models import embeddings
from torch import Tensor, nn
from torch.nn.modules import module as torch_module
from torch.overrides import TorchFunctionMode

from ropecore_hosts.patching.stored import Stored

# Offloading and context parallelism wrap a module's forward, and change no value.
_LIBRARIES = ("diffusers", "accelerate", "torch")
_KNOWN = {*_LIBRARIES, *sys.stdlib_module_names} - {"unittest"}
_SETTINGS = (int, float, str, list, tuple, type(None))
_ROUNDING = 5e-4  # of float16, and of float32 angles that another device computed


class Pristine(Stored):
    """The class, settings and tables of a new rope module. `package` holds its model's code."""

    def __init__(self, module: nn.Module, package: str) -> None:
        self.kind, self.package = type(module), package
        state = {n: x for n, x in vars(module).items() if n[0] != "_" and n != "training"}
        self.settings = {n: _plain(x) for n, x in state.items() if isinstance(x, _SETTINGS)}
        state |= module._buffers
        self.tables = {n: _real(x).cpu().clone() for n, x in state.items() if isinstance(x, Tensor)}

    def change(self, module: nn.Module) -> str | None:
        """How `module` differs, or None. Compiled code cannot branch on a table, so it raises."""
        if type(module) is not self.kind:
            return f"it is a {type(module).__name__}, and not a {self.kind.__name__}"
        if is_hooked(module):
            return "it has hooks, or another forward"
        for name in _methods(self.kind, self.package):
            if name[0] == "!" or (name != "forward" and name in module.__dict__):
                return f"the code of its {name.lstrip('!')} has been replaced"
        for name, value in self.settings.items():
            if _plain(getattr(module, name, None)) != value:
                return f"its {name} has changed"
        for name, table in self.tables.items():
            now = getattr(module, name, None)
            if not isinstance(now, Tensor) or (now := _real(now)).shape != table.shape:
                return f"its {name} has changed"
            if now.requires_grad:
                return f"its {name} is being trained"
            if now.is_meta:  # It is offloaded.
                continue
            table = table.to(now.device)
            is_cast = (now == table.bfloat16()) | (now == table.half().bfloat16())
            is_same = (((now - table).abs() <= _ROUNDING) | is_cast).all()
            if torch.compiler.is_compiling() or (
                now.is_cuda and torch.cuda.is_current_stream_capturing()
            ):
                torch._assert_async(is_same, f"{name} was edited. Undo ropecore's patch first.")
            elif not is_same:
                return f"its {name} has changed"
        return None


def weightless(kind: Any, config: Any) -> nn.Module:
    """A new model with real tables, whose weights take no memory."""
    with _Weightless():
        model: nn.Module = kind.from_config(config)
    return model


def is_hooked(module: nn.Module) -> bool:
    """Whether someone other than a library may see or change what `module` returns."""
    if module._forward_hooks or module._forward_pre_hooks:
        return True
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return True
    return has_other_forward(module)


def has_other_forward(module: nn.Module) -> bool:
    state = module.__dict__
    if "forward" not in state:
        return False
    code = list(state["_diffusers_hook"].hooks.values()) if "_diffusers_hook" in state else []
    code += getattr(state.get("_hf_hook"), "hooks", [state.get("_hf_hook", torch.no_grad)])
    forward = state["forward"]
    while isinstance(forward, partial):
        code.append(forward.func)
        forward = getattr(forward, "__wrapped__", None)
    is_own = getattr(forward, "__func__", None) is type(module).forward
    return not (is_own and all(each.__module__.split(".")[0] in _LIBRARIES for each in code))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _methods(kind: type, package: str) -> tuple[str, ...]:
    """The names of a class's methods, after a "!" if they run code from outside the libraries."""
    names = []
    for base in kind.__mro__[: kind.__mro__.index(nn.Module)]:
        for name, method in vars(base).items():
            if isinstance(inner := inspect.unwrap(method), FunctionType):
                used = method, *map(inner.__globals__.get, inner.__code__.co_names)
                names.append(name if _are_stock(used, package) else f"!{name}")
    return tuple(names)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def applies_as_stock(processor: Any) -> bool:
    """Whether a processor's class would still apply its tables with the libraries' own code."""
    call = inspect.unwrap(processor.__call__)
    names = _rotary_names(call.__code__)
    # Some processors import that function as they run.
    used = [home.get(name) for home in (call.__globals__, vars(embeddings)) for name in names]
    return _are_stock([processor.__call__, *used], processor.__module__.split(".")[0])


@cache
def _rotary_names(code: CodeType) -> list[str]:
    return [name for name in code.co_names if "rotary" in name or "rope" in name]


def _are_stock(used: Iterable[Any], package: str) -> bool:
    for code in filter(callable, used):
        # A library's decorator, such as torch.no_grad, may hold anyone's function.
        for home in (_home(each).split(".")[0] for each in (code, inspect.unwrap(code))):
            if home != package and home not in _KNOWN:
                return False
    return True


def _home(code: Any) -> str:
    """The module of this code, which `functools.wraps` cannot disguise. A partial has none."""
    code = getattr(code, "__func__", code)
    if isinstance(code, FunctionType):
        return str(code.__globals__["__name__"])
    kind = code if isinstance(code, type) else type(code)
    return "" if isinstance(code, partial) else kind.__module__


def clear_caches(kind: type) -> None:
    """What a trial left in a method's cache would hide a later change of the tables."""
    for method in (x for base in kind.__mro__[:-2] for x in vars(base).values()):
        is_wrapper = isinstance(method, FunctionType)
        for each in inspect.getclosurevars(method).nonlocals.values() if is_wrapper else [method]:
            getattr(each, "cache_clear", tuple)()


class _Weightless(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = (kwargs or {}) | ({"device": "meta"} if func is torch.empty else {})
        return func(*args, **kwargs)


def _plain(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _real(x: Tensor) -> Tensor:
    return torch.view_as_real(x) if x.is_complex() else x
