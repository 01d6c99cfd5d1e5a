"""Asks a model's own rotary module for cos and sin, at full precision and without changing it."""

import copy
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

_PLAIN = (int, float, str, dict, list, tuple)


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    """The public numbers, names and containers that a module's constructor has set."""
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, _PLAIN) and not name.startswith("_") and name != "training"
    }


def description(rotary: nn.Module) -> dict[str, Any]:
    """What a model may ask its rotary module besides cos and sin, such as its layer types."""
    return {**plain_attributes(rotary), "config": getattr(rotary, "config", None)}


def rebuilt(stock: nn.Module, config: Any) -> nn.Module:
    """A new module of the same class, on the CPU."""
    with torch.device("cpu"):
        return type(stock)(copy.deepcopy(config))


class Reference:
    """Each call starts from the module's present state, on the CPU, and leaves no trace."""

    def __init__(self, stock: nn.Module) -> None:
        self._stock = stock
        try:
            exact = rebuilt(stock, stock.config)._buffers
        except (AttributeError, TypeError):  # It is built from more than a config.
            exact = {}
        self._buffers = {
            name: _unrounded(buffer, exact.get(name))
            for name, buffer in stock._buffers.items()
            if buffer is not None
        }

    def __call__(
        self, positions: Tensor, layer_type: str | None, dtype: torch.dtype = torch.float32
    ) -> Any:
        x = torch.zeros(*positions.shape[-2:], 1, dtype=dtype, device="cpu")
        more = () if layer_type is None else (layer_type,)
        module = self.copy()
        # A short call first: dynamic scaling keeps the longest length seen until it gets one.
        module(x, torch.zeros_like(positions), *more)
        return module(x, positions, *more)

    def copy(self) -> nn.Module:
        """The module with its hooks, and with buffers of its own."""
        module = copy.copy(self._stock)
        state = vars(module)
        state["_buffers"] = {name: buffer.clone() for name, buffer in self._buffers.items()}
        if "_old_forward" in state:  # A device hook would move the call off the CPU.
            state["forward"] = state["_old_forward"]
        if isinstance(state.get("forward"), MethodType):
            state["forward"] = MethodType(state["forward"].__func__, module)
        return module


def _unrounded(buffer: Tensor, exact: Tensor | None) -> Tensor:
    """Undo what casting the model did to a buffer, but keep any other change to it."""
    if exact is None or exact.shape != buffer.shape:
        return buffer.cpu()
    if buffer.is_meta:
        return exact
    held = buffer.cpu().to(exact.dtype)
    was_cast = any(
        torch.equal(held, exact.to(dtype).to(exact.dtype))
        for dtype in (torch.bfloat16, torch.float16)
    )
    return exact if was_cast else held
