"""What stands in for a rotary module during a trial run, and the calls that it records."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ropecore_hosts.transformers import dispatchers
from ropecore_hosts.transformers.dispatchers import Args, Kwargs
from ropecore_hosts.transformers.diversions import Function
from ropecore_hosts.transformers.reference import Reference, description


@dataclass(frozen=True, eq=False)
class Call:
    """One call of a function that applies cos and sin. Its arguments hold them as `Part`s."""

    function: str
    stock: Function
    args: Args
    kwargs: Kwargs
    part: Part

    @property
    def arguments(self) -> dict[Any, Any]:
        """By place, or by keyword."""
        return {**dict(enumerate(self.args)), **self.kwargs}

    def result(self, values: Any = None, tensors: dict[Any, Tensor] | None = None) -> Any:
        """The stock function's result, perhaps for another output of the rotary module."""
        # Copies, because some libraries' functions work in place.
        arguments = self.arguments | {key: x.clone() for key, x in (tensors or {}).items()}
        device = next(x.device for x in arguments.values() if isinstance(x, Tensor))
        for key, part in self.arguments.items():
            if isinstance(part, Part):
                own = part.values if values is None else values
                arguments[key] = (own if part.index is None else own[part.index]).to(device)
        args = [arguments.pop(place) for place in range(len(self.args))]
        return self.stock(*args, **arguments)


@dataclass(eq=False)
class Part(dispatchers.Handle):
    """One element of a rotary module's output, or with no index, all of it."""

    recorder: Recorder
    positions: Tensor
    layer_type: str | None
    values: Any
    index: int | None

    def rotate(self, function: str, stock: Function, args: Args, kwargs: Kwargs) -> Any:
        call = Call(function, stock, args, kwargs, self)
        forms = ((key, _form(value)) for key, value in call.arguments.items())
        self.recorder.calls.setdefault((function, self.layer_type, *forms), call)
        return self.recorder.run(call)


class Recorder(nn.Module):
    """Stands in for a rotary module just as a patch will, and keeps each distinct call."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        vars(self).update(description(stock))
        self.reference = Reference(stock)
        self.calls: dict[object, Call] = {}
        self.parts: int | None = None
        self.was_asked = False
        self.run: Function = Call.result

    def forward(self, x: Tensor, position_ids: Tensor, layer_type: str | None = None) -> Any:
        self.was_asked = True
        known = torch.zeros_like(position_ids, device="cpu")  # Only the shapes matter here.
        values = self.reference(known, layer_type, x.dtype)
        if isinstance(values, Tensor):
            return Part(self, position_ids, layer_type, values, None)
        self.parts = len(values)
        return tuple(Part(self, position_ids, layer_type, values, i) for i in range(self.parts))


def _form(value: object) -> object:
    if isinstance(value, Tensor):
        return value.shape
    return value.index if isinstance(value, Part) else repr(value)
