"""Runs an attention module with chosen projections, and stops it where it attends."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ropecore.errors import ConfigError

# From a projection's width to its output, which every token gets.
Fill = Callable[[int], Tensor]

_PRODUCTS = ("matmul", "bmm", "baddbmm")
# Larger parameters belong to projections or experts.
_MOST_WEIGHTS = 2**16


class Operands(NamedTuple):
    """What a layer attends with: q, k and v as `[tokens, heads, size]`, and the scale."""

    sides: dict[str, Tensor]
    scale: float
    is_latent: bool
    """Whether v is projected from a latent, which then stands in its place."""
    projections: list[Tensor]
    """Their outputs, as `[tokens, width]`."""


class AttentionProbe:
    """An attention module, and the arguments of one call."""

    def __init__(self, module: nn.Module, call: Callable[[], Any], *, is_indexer: bool = False):
        self.module, self.call, self.is_indexer = module, call, is_indexer
        self.shapes = {
            name: tuple(value.shape)
            for prefix, part in module.named_modules()
            if not isinstance(part, nn.Linear)
            for name, value in part.named_parameters(prefix, recurse=False)
            if value.numel() <= _MOST_WEIGHTS
        }

    def run(self, fill: Fill, values: Mapping[str, Tensor]) -> Operands | None:
        """None if it takes no softmax. `values` stand in for the parameters in `shapes`."""
        with ExitStack() as stack:
            for name, value in values.items():
                prefix, _, key = name.rpartition(".")
                parameters = self.module.get_submodule(prefix)._parameters
                stack.enter_context(mock.patch.dict(parameters, {key: value}))
            try:
                with torch.enable_grad(), _Interceptor(fill, self.is_indexer):
                    self.call()
            except _Attends as reached:
                operands: Operands = reached.args[0]
                return operands
        if self.is_indexer:
            raise ConfigError(f"{type(self.module).__name__} ranks no product of q and k.")
        return None


def measured_attention(module: nn.Module, /, *args: Any, **kwargs: Any) -> AttentionProbe:
    """The step that `module(*args, **kwargs)` takes before it attends, for a `Reference`.

    The call is on the CPU in float32, for one sequence of a few tokens at different positions. The
    module projects with `nn.Linear`, and attends with `scaled_dot_product_attention`, or with
    matmul and softmax. Its weights do not matter, and are left as they are.
    """

    def call() -> None:
        module(*args, **kwargs)  # It does not return, if the probe sees it attend.
        raise _unmeasurable("takes no softmax of a matmul of q and k")

    return AttentionProbe(module, call)


def gradients(result: Tensor, sources: list[Tensor]) -> list[Tensor | None]:
    """None for each source on which the result does not depend."""
    if not (result.requires_grad and sources):
        return [None] * len(sources)
    return list(torch.autograd.grad(result.sum(), sources, retain_graph=True, allow_unused=True))


def _unmeasurable(problem: str) -> ConfigError:
    return ConfigError(
        f"The attention module {problem}, so its step cannot be measured. Give the reference an "
        "AttentionSpec, or None for a layer with no softmax attention."
    )


class _Attends(BaseException):
    """Stops a module, and carries its operands out. Not an error, so nothing catches it."""


class _Interceptor(TorchFunctionMode):
    def __init__(self, fill: Fill, is_indexer: bool) -> None:
        super().__init__()
        self.fill = fill
        # An indexer ranks its scores, and has no v.
        self.takers = ("relu", "topk", "amax") if is_indexer else ("softmax",)
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.product: tuple[Tensor, Tensor, Tensor] | None = None  # q, k and their scores
        self.scale: float | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "_set_grad_enabled":  # Gradients show what depends on what.
            return None
        if func is functional.linear:
            return self._project(args[0], args[1].shape[0])
        if name == "matmul" and args[1].ndim == 2:
            return self._project(args[0], args[1].shape[1])
        if func is functional.scaled_dot_product_attention:
            q, k, v = [*args, *(kwargs[n] for n in ("query", "key", "value") if n in kwargs)][:3]
            self._stop(kwargs.get("scale") or q.shape[-1] ** -0.5, q=q, k=k, v=v)
        result = func(*args, **kwargs)
        if name in _PRODUCTS:
            if self.product and self.scale is not None:
                self._stop(self.scale, q=self.product[0], k=self.product[1], v=args[-1])
            # Scores of zero lie where a soft cap changes nothing.
            scores = torch.zeros_like(result, requires_grad=True)
            self.product = args[-2], args[-1].transpose(-1, -2), scores
            return scores * kwargs.get("alpha", 1)
        if name in self.takers and self.product and args[0].shape[-1] > 1:
            q, k, scores = self.product
            last_query = args[0].reshape(-1, args[0].shape[-1])[-1]
            # A difference, since some models subtract the largest score first.
            if (slope := gradients(last_query[0] - last_query[1], [scores])[0]) is not None:
                self.scale = float(slope.max())
                if name != "softmax":
                    self._stop(self.scale, q=q, k=k)
        return result

    def _project(self, x: Tensor, width: int) -> Tensor:
        self.inputs.append(x)
        self.outputs.append(self.fill(width).repeat(x.shape[:-1].numel(), 1).requires_grad_())
        return self.outputs[-1].view(*x.shape[:-1], width).clone()

    def _stop(self, scale: float, **sides: Tensor) -> None:
        if not self.outputs:
            raise _unmeasurable("projects with no nn.Linear")
        found = {n: x.reshape(-1, *x.shape[-2:]).transpose(0, 1) for n, x in sides.items()}
        is_latent = False
        if "v" in sides:
            for x, slope in zip(self.inputs, gradients(sides["v"], self.outputs), strict=True):
                if slope is not None and any(g is not None for g in gradients(x, self.outputs)):
                    found["v"], is_latent = x.reshape(-1, 1, x.shape[-1]), True
        raise _Attends(Operands(found, scale, is_latent, self.outputs))
