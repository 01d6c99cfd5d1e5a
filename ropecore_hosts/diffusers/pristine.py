"""Whether a rope module is still what the model's own code builds from its config.

People extend these models by replacing, hooking or editing that module, and such a change may show
only on large inputs. So it is compared with a new one, before the patch and on every call.
"""

import inspect
import sys
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module
from torch.overrides import TorchFunctionMode

from ropecore_hosts.patching.stored import Stored

# Offloading and context parallelism wrap a module's forward, and change no value.
_LIBRARIES = ("diffusers", "accelerate", "torch")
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
    known, names = {package, *_LIBRARIES, *sys.stdlib_module_names}, []
    for base in kind.__mro__[: kind.__mro__.index(nn.Module)]:
        for name, method in vars(base).items():
            if isinstance(inner := inspect.unwrap(method), FunctionType):
                used = method, inner, *map(inner.__globals__.get, inner.__code__.co_names)
                homes = (_home(x).split(".")[0] for x in used if callable(x))
                names.append(name if known.issuperset(homes) else f"!{name}")
    return tuple(names)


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
