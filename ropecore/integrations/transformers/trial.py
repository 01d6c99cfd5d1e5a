"""Runs a few tokens through a language model, to see how it really applies its rotation."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache

from ropecore.errors import ConfigError
from ropecore.integrations.transformers import dispatchers
from ropecore.integrations.transformers.edits import swap_modules
from ropecore.integrations.transformers.reference import Reference, description

_TOKENS = 5


@dataclass(frozen=True)
class Call:
    """One call of a function that applies cos and sin. Its arguments hold them as `Part`s."""

    function: str
    stock: Callable[..., Any]
    arguments: dict[str, Any]
    positions: Tensor
    layer_type: str | None

    def with_values(self, values: Any, **tensors: Tensor) -> Any:
        """The stock function's result, given the rotary module's output and other inputs."""
        arguments = self.arguments | tensors
        device = next(x.device for x in arguments.values() if isinstance(x, Tensor))
        for name, part in self.arguments.items():
            if isinstance(part, Part):
                arguments[name] = (values if part.index is None else values[part.index]).to(device)
        return self.stock(**arguments)


@dataclass(eq=False)
class Part(dispatchers.Handle):
    """One element of a rotary module's output, or with no index, all of it."""

    recorder: Recorder
    positions: Tensor
    layer_type: str | None
    values: Any
    index: int | None

    def rotate(self, function: str, stock: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        call = Call(function, stock, arguments, self.positions, self.layer_type)
        key = function, self.layer_type, *((name, _form(x)) for name, x in arguments.items())
        self.recorder.calls.setdefault(key, call)
        return call.with_values(self.values)


class Recorder(nn.Module):
    """Stands in for a rotary module just as a patch will, and keeps each distinct call."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        vars(self).update(description(stock))
        self.reference = Reference(stock)
        self.calls: dict[object, Call] = {}
        self.parts: int | None = None
        self.was_asked = False

    def forward(self, x: Tensor, position_ids: Tensor, layer_type: str | None = None) -> Any:
        self.was_asked = True
        known = torch.zeros_like(position_ids, device="cpu")  # Only the shapes matter here.
        values = self.reference(known, layer_type, x.dtype)
        if isinstance(values, Tensor):
            return Part(self, position_ids, layer_type, values, None)
        self.parts = len(values)
        return tuple(Part(self, position_ids, layer_type, values, i) for i in range(self.parts))


def observe(decoder: nn.Module) -> dict[nn.Module, Recorder]:
    """The rotary modules that text passes through, and what became of their outputs.

    Those of a vision tower see no text, so they are not among them.
    """
    recorders = {part: Recorder(part) for part in decoder.modules() if _is_rotary(part)}
    if not recorders:
        raise ConfigError(f"{type(decoder).__name__} has no rotary embedding module.")
    with _recording(decoder, recorders), torch.no_grad():
        _prefill_and_decode(decoder)
    used = {stock: recorder for stock, recorder in recorders.items() if recorder.was_asked}
    if not any(recorder.calls for recorder in used.values()):
        raise ConfigError("it rotated nothing in a trial run, so a patch would have no effect.")
    for stock in used:
        if names := list(stock.state_dict()):
            raise ConfigError(
                f"its {type(stock).__name__} holds {names[0]} as a weight, so a checkpoint and "
                "not the config decides its rotation."
            )
    return used


def _is_rotary(module: nn.Module) -> bool:
    names = (*module._buffers, *module._parameters)
    return any(name.endswith("inv_freq") for name in names)


@contextlib.contextmanager
def _recording(decoder: nn.Module, recorders: dict[nn.Module, Recorder]) -> Iterator[None]:
    modes = {module: module.training for module in decoder.modules()}
    holder = next(iter(recorders.values()))
    try:
        dispatchers.hold(holder, dispatchers.functions_near(decoder))
        for module in modes:
            module.training = False  # Dropout would draw random numbers.
        swap_modules(decoder, recorders)
        yield
    finally:
        swap_modules(decoder, {recorder: stock for stock, recorder in recorders.items()})
        for module, training in modes.items():
            module.training = training
        dispatchers.release(holder)


def _prefill_and_decode(decoder: Any) -> None:
    device = decoder.get_input_embeddings().weight.device
    if device.type == "meta" and any(hasattr(part, "_hf_hook") for part in decoder.modules()):
        device = torch.device("cpu")  # The weights are offloaded, and hooks will fetch them.
    tokens = torch.ones(1, _TOKENS, dtype=torch.long, device=device)
    with torch.compiler.set_stance("force_eager"):
        output = decoder(input_ids=tokens, use_cache=True, return_dict=True)
        # The cache goes back in under the name that it came out with, which differs by release.
        if cache := {name: value for name, value in output.items() if isinstance(value, Cache)}:
            decoder(input_ids=tokens[:, :1], use_cache=True, **cache)


def _form(value: object) -> object:
    if isinstance(value, Tensor):
        return value.shape
    return value.index if isinstance(value, Part) else repr(value)
