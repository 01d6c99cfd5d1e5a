"""Finding a host's model, and the stand-ins for its rotary module and its attention."""

from collections.abc import Iterator, Mapping
from types import MethodType
from typing import Any

from torch import nn
from torch.compiler import is_compiling

from ropecore import ConfigError
from ropecore_hosts.patching.stored import Stored


def unwrapped(model: object, kind: type, wanted: str) -> Any:
    """The one model of class `kind`, out of any wrappers for adapters, compiling or DDP."""
    found = list(dict.fromkeys(outermost(model, kind))) if isinstance(model, nn.Module) else []
    if len(found) != 1:
        raise ConfigError(f"Pass one {wanted}. This {type(model).__name__} holds {len(found)}.")
    return found[0]


def outermost(module: nn.Module, kind: type) -> Iterator[Any]:
    """The modules of this class that no other one of it holds."""
    if isinstance(module, kind):
        yield module
    else:
        for child in module.children():
            yield from outermost(child, kind)


class StandIn(Stored, nn.Module):
    """Takes the place of a rotary module, which stays on as a child and so follows `.to()`."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.training = stock.training
        self.stock = stock


class Shown:
    """A module in every way but for some attributes, such as an attention's norms, for one call."""

    def __init__(self, module: nn.Module, replaced: Mapping[str, object]) -> None:
        if not is_compiling():  # `__getattr__` would find these too, but slowly.
            self.__dict__.update(module.__dict__)
            self.__dict__.update(module._modules)
        self.__dict__.update(replaced)
        self.__dict__["_module"] = module

    def __getattr__(self, name: str) -> Any:
        module = self.__dict__["_module"]
        value = getattr(module, name)
        if isinstance(value, MethodType) and value.__self__ is module:
            return MethodType(value.__func__, self)
        return value

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._module, name, value)
        if name in self.__dict__:
            self.__dict__[name] = value

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._module

    def __hash__(self) -> int:
        return hash(self._module)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance` and `super`. The compiler asks before `__init__` has run."""
        return type(self.__dict__.get("_module", self))
