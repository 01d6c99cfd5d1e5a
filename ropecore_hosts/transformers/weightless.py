"""Copies of modules that run the same code on made-up weights, in next to no time or memory.

The real weights may be huge, sharded, quantized, offloaded or absent, and are never read.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_DENSE = 2**20  # Kernels want contiguous weights. Larger ones are only looked up or multiplied.


class Weightless:
    """Makes seeded values and twins, on one device and in one dtype."""

    def __init__(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.device = torch.device("cpu") if device.type == "meta" else device
        self.dtype = dtype
        self._generator = torch.Generator().manual_seed(0)

    def random(self, shape: Sequence[int]) -> Tensor:
        values = torch.randn(shape, generator=self._generator, dtype=torch.float32, device="cpu")
        return values.to(self.device, self.dtype)

    def like(self, x: Tensor) -> Tensor:
        """Random values for floats. Other tensors index or count, so they keep theirs."""
        if x.is_floating_point():
            return self.random(x.shape)
        return (torch.zeros_like(x, device="cpu") if x.is_meta else x).to(self.device, copy=True)

    def twin(self, module: Any) -> Any:
        """`module` and its children, with no hooks and with their classes' own `forward`."""
        is_models_own = type(module).__module__.startswith("transformers.models.")
        if hasattr(module, "in_features") and hasattr(module, "out_features") and not is_models_own:
            return _Projection(self, module.in_features, module.out_features)
        # Some classes of that name are only one projection of each expert, and change the width.
        is_block = not (isinstance(module, nn.ModuleList) or hasattr(module, "output_size"))
        if type(module).__name__.endswith("Experts") and is_block:
            return _Experts()
        twin = object.__new__(type(module))
        state = vars(twin)
        state |= vars(module) | vars(nn.Module())
        for name in ("forward", "_compiled_call_impl"):
            state.pop(name, None)
        state |= {name: self.like(x) for name, x in state.items() if isinstance(x, Tensor)}
        for name, x in module._buffers.items():
            twin._buffers[name] = None if x is None else self.like(x)
        for name, x in module._parameters.items():
            is_gain = x is not None and (x.dim() < 2 or "Norm" in type(module).__name__)
            twin._parameters[name] = None if x is None else self.weight(x.shape, is_gain)
        for name, child in module._modules.items():
            twin._modules[name] = None if child is None else self.twin(child)
        return twin

    def weight(self, shape: Sequence[int], is_gain: bool = False) -> Tensor:
        if is_gain:
            return 1 + 0.3 * self.random(shape)
        # Each row is the one before, shifted, so all of them fit in the memory of a few.
        values = self.random([sum(shape)]) / math.sqrt(shape[-1] or 1)
        weight = values.as_strided(shape, [1] * len(shape))
        return weight.contiguous() if weight.numel() <= _DENSE else weight


def with_attention(config: Any, implementation: str) -> Any:
    config = copy.deepcopy(config)
    config._attn_implementation = implementation
    return config


class _Projection(nn.Module):
    """Stands in for a linear layer. Each output is a multiple of one input."""

    def __init__(self, maker: Weightless, inputs: int, outputs: int) -> None:
        super().__init__()
        self.in_features, self.out_features = inputs, outputs
        self.weight, self.bias = maker.weight((outputs, inputs)), None  # Some code reads these.
        self.sources = maker.random([max(inputs, outputs)]).argsort()[:outputs] % inputs
        self.gains = maker.random([outputs])

    def forward(self, x: Tensor) -> Tensor:
        return x.index_select(-1, self.sources) * self.gains


class _Experts(nn.Module):
    """Experts treat each token alone, and are most of a model's work."""

    def forward(self, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return hidden_states.tanh()
