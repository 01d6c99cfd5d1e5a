"""Verifies that a norm module computes what its plugin describes, so `QKNorm` can stand in.

    norm = verified(attention.q_norm, (heads, head_dim), step)         # once; a Norm, or why not
    if norm.obstacle(attention.q_norm) is None: ...                    # on each call
    rope(positions, q, k, norm=qk_norm(q, norm, attention.q_norm, k_norm, attention.k_norm))

A `Norm` holds no module and no weight, so it serves every copy of the model.
"""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from ropecore import AttentionSpec, QKNorm

SHARDED = "its weights are sharded, or otherwise not plain tensors"
_DIFFERS = "it does not compute the norm that its plugin describes"
_PLAIN = (nn.Parameter, Tensor)
_SETTINGS = (int, float, str, tuple, type(None))


@dataclass(frozen=True)
class Norm:
    """What one module computes, and the state in which it was seen to."""

    kind: Literal["rms", "layer"]
    span: int  # how many consecutive values share a statistic
    eps: float
    float64_eps: float  # torch's own default depends on the dtype
    weight: str | None
    bias: str | None
    weight_offset: float
    module_class: type[nn.Module]
    forward: Callable[..., Any] | None
    settings: tuple[tuple[str, Any], ...]
    unset: tuple[str, ...]  # parameters that were None

    def obstacle(self, module: Any) -> str | None:
        """Why `module` has to be called after all, or None if the kernel may do its work."""
        if type(module) is not self.module_class:
            return "it has been wrapped or replaced"
        state = module.__dict__
        if "forward" in state or self.module_class.forward is not self.forward:
            return "its forward has been replaced, as by offloading or by a kernel library"
        if (
            module._forward_hooks
            or module._forward_pre_hooks
            or module._backward_hooks
            or module._backward_pre_hooks
            or torch_module._has_any_global_hook()
        ):
            return "it has hooks"
        for name, value in self.settings:
            if name not in state or state[name] != value:
                return f"its {name} has changed"
        parameters = module._parameters
        for name in self.unset:
            if parameters.get(name) is not None:
                return f"its {name} has changed"
        for used in (self.weight, self.bias):
            if used is not None and type(parameters.get(used)) not in _PLAIN:
                return SHARDED
        return None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"forward": code_name(self.forward)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        forward = state["module_class"].forward
        is_same = code_name(forward) == state["forward"]
        vars(self).update(state, forward=forward if is_same else None)


def code_name(function: object) -> str:
    """A name for a function that holds in another process, and that `wraps` does not copy."""
    ends = (function, inspect.unwrap(function)) if callable(function) else ()
    return " ".join(str(getattr(getattr(f, "__code__", None), "co_qualname", f)) for f in ends)


def qk_norm(
    q: Tensor,
    q_norm: Norm,
    q_module: nn.Module,
    k_norm: Norm | None = None,
    k_module: nn.Module | None = None,
    *,
    after_rotation: bool = False,
) -> QKNorm:
    """The kernel's option for `q [..., head_dim]`, with the modules' present weights."""
    k_weight = k_bias = None
    offset = q_norm.weight_offset
    if k_norm is not None and k_module is not None:
        k_weight = k_module._parameters[k_norm.weight] if k_norm.weight else None
        k_bias = k_module._parameters[k_norm.bias] if k_norm.bias else None
        offset = offset or k_norm.weight_offset
    return QKNorm(
        q_module._parameters[q_norm.weight] if q_norm.weight else None,
        k_weight,
        q_norm.float64_eps if q.dtype == torch.float64 else q_norm.eps,
        q_norm.kind,
        q_module._parameters[q_norm.bias] if q_norm.bias else None,
        k_bias,
        offset,
        q_norm.span != q.shape[-1],
        after_rotation,
    )


def verified(module: nn.Module, shape: Sequence[int], step: AttentionSpec) -> Norm | str:
    """The norm of `step`, if `module` computes it on inputs that end in `shape`. Else, why not.

    Its class's `forward` runs on a copy with random weights. So the module is not touched, its
    hooks do not run, and its weights may be offloaded or sharded.
    """
    if step.norm is None:
        return "its plugin describes no such norm"
    if module._modules:
        return "it holds other modules, as the wrapper of an adapter does"
    parameters = {name: x for name, x in module._parameters.items() if x is not None}
    if module._buffers or len(parameters) > 2 or any(x.dim() > 2 for x in parameters.values()):
        return "it holds more than a weight and a bias"
    settings = tuple(
        (name, value)
        for name, value in vars(module).items()
        if isinstance(value, _SETTINGS) and name != "training" and not name.startswith("_")
    )
    unset = tuple(name for name, x in module._parameters.items() if x is None)
    seen = step.weight_offset, type(module), type(module).forward, settings, unset
    wide_eps = torch.finfo(torch.float64).eps if ("eps", None) in settings else step.eps
    spans = (shape[-1], math.prod(shape[-2:])) if step.across_heads else (step.head_dim,)
    norms = (
        Norm(step.norm, span, step.eps, wide_eps, weight, bias, *seen)
        for weight, bias in permutations([*parameters, None, None][:2])
        for span in spans
    )
    try:
        with torch.inference_mode(False), torch.enable_grad():
            probe = _Probe(module, parameters, (2, *shape))
            with torch.autocast(probe.device.type, enabled=False):
                return next(filter(probe.confirms, norms), _DIFFERS)
    except Exception as error:  # The module's own code may raise anything.
        return f"trying it raised {type(error).__name__}: {error}"


class _Probe:
    def __init__(self, module: nn.Module, parameters: dict[str, Any], shape: Sequence[int]) -> None:
        self.module = module
        self.shapes = {name: x.shape for name, x in parameters.items()}
        self.shape = shape
        # A module may run on one kind of device only.
        devices = [x.device for x in parameters.values() if not x.is_meta]
        self.device = devices[0] if devices else torch.device("cpu")
        self.generator = torch.Generator().manual_seed(0)

    def run(self, x: Tensor, values: dict[str, Tensor], training: bool = False) -> Tensor:
        twin = copy.copy(self.module)
        vars(twin).update(_parameters=self.module._parameters | values, training=training)
        result: Tensor = type(twin).forward(twin, x.clone())
        return result

    def random(self, shape: Sequence[int]) -> Tensor:
        values = torch.randn(shape, generator=self.generator, dtype=torch.float32, device="cpu")
        return (values + 0.5).to(self.device)

    def confirms(self, norm: Norm) -> bool:
        """Whether outputs and gradients agree, for large inputs and for those near eps."""
        if any(
            math.prod(self.shape) % n for n in (norm.span, *map(math.prod, self.shapes.values()))
        ):
            return False
        for size, training in ((1.0, False), (1e3, True), (math.sqrt(norm.eps) or 1e-6, True)):
            values = {name: self.random(s).requires_grad_() for name, s in self.shapes.items()}
            x = (self.random(self.shape) * size).requires_grad_()
            theirs, ours = self.run(x, values, training), _apply(norm, x, values)
            if theirs.shape != x.shape or not _is_close(ours, theirs):
                return False
            slope, leaves = self.random(self.shape), (x, *values.values())
            gradients = [torch.autograd.grad(y, leaves, slope.clone()) for y in (ours, theirs)]
            if not all(map(_is_close, *gradients)):
                return False
        # Some modules take their eps from the dtype.
        half = {name: value.detach().bfloat16() for name, value in values.items()}
        x = x.detach().bfloat16()
        return _is_close(_apply(norm, x.float(), half), self.run(x, half), 0.05)


def _apply(norm: Norm, x: Tensor, values: dict[str, Tensor]) -> Tensor:
    y = x.reshape(-1, norm.span)
    if norm.kind == "layer":
        y = y - y.mean(-1, keepdim=True)
    y = y / (y.square().mean(-1, keepdim=True) + norm.eps).sqrt()
    if norm.weight:
        weight = values[norm.weight].flatten()
        y = y.reshape(-1, len(weight)) * (weight + norm.weight_offset)
    if norm.bias:
        bias = values[norm.bias].flatten()
        y = y.reshape(-1, len(bias)) + bias
    return y.reshape(x.shape)


def _is_close(ours: Tensor, theirs: Tensor, error: float = 2e-5) -> bool:
    return bool((ours - theirs).abs().max() <= error * ours.abs().max())
