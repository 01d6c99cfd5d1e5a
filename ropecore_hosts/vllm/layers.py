"""Puts ropecore's kernels into vLLM's rotary layers, through `CustomOp.register_oot`."""

from __future__ import annotations

import importlib
import logging
import pkgutil
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from vllm import envs
from vllm.model_executor.custom_op import CustomOp, op_registry_oot
from vllm.model_executor.layers import rotary_embedding
from vllm.model_executor.layers.rotary_embedding.base import RotaryEmbeddingBase
from vllm.platforms import current_platform

import ropecore
from ropecore_hosts.vllm.replacement import NotReproducedError, replacement_for

_logger = logging.getLogger("vllm.ropecore")


def register(variable: str) -> None:
    """Stand in for each rotary class that vLLM ships. `variable` is the one that asked for it."""
    if variable in envs.environment_variables:  # vLLM may load its plugins again.
        return
    # vLLM keys its compiled graphs by this table. Otherwise, it would reuse one made without us.
    envs.environment_variables[variable] = lambda: ropecore.__version__
    if current_platform.is_out_of_tree() or current_platform.is_tpu() or current_platform.is_xpu():
        _logger.warning("ropecore has no kernel for this platform, and leaves vLLM's layers alone.")
        return
    others = []
    for stock in _rotary_classes():
        if issubclass(stock, RotaryEmbeddingBase) and stock.__name__ not in op_registry_oot:
            stand_in = type(stock.__name__, (_StandIn, stock), {"__module__": __name__})
            CustomOp.register_oot(stand_in, name=stock.__name__)
            # It was given a name of its own, which "+rotary_embedding" would not enable.
            delattr(stand_in, "name")
        else:
            others.append(stock.__name__)
    _logger.info(
        "ropecore leaves alone the rotary classes that a model defines for itself, and those that "
        "are no CustomOp or that another plugin replaces: %s.",
        ", ".join(others),
    )


def _rotary_classes() -> Iterator[type]:
    """Not those that models define: these may rewrite their table when the weights are loaded."""
    for found in pkgutil.iter_modules(rotary_embedding.__path__, f"{rotary_embedding.__name__}."):
        for member in vars(importlib.import_module(found.name)).values():
            is_own = isinstance(member, type) and member.__module__ == found.name
            if is_own and hasattr(member, "_compute_cos_sin_cache"):
                yield member


class _StandIn:
    """Watches vLLM build a layer, and then gives it our forward, if that is proved the same."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        layer: Any = self
        # Models choose their own fused kernels by the layer's exact type, so it gets that back.
        layer.__class__ = type(self).__bases__[1]
        inv_freq, scale = (vars(self).pop(name, None) for name in ("_seen_freq", "_seen_scale"))
        name = f"{type(self).__name__} (head_size {layer.head_size}, base {layer.base:g})"
        try:
            layer._forward_method = replacement_for(layer, inv_freq, scale)
        except NotReproducedError as reason:
            _logger.warning("ropecore leaves %s alone: %s.", name, reason)
        else:
            _logger.info("%s rotates with ropecore.", name)

    # The table is rounded to the model's dtype, so these are read while it is being made.
    def _compute_inv_freq(self, *args: Any) -> Tensor:
        inv_freq: Tensor = super()._compute_inv_freq(*args)  # type: ignore[misc]
        vars(self)["_seen_freq"] = inv_freq
        return inv_freq

    def _compute_cos_sin_cache(self) -> Tensor:
        table: Tensor = super()._compute_cos_sin_cache()  # type: ignore[misc]
        vars(self)["_seen_scale"] = table.flatten()[0].clone()  # cos 0
        return table
