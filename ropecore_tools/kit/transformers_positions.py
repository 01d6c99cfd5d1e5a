"""The installed transformers' own `get_rope_index`, as an independent answer for positions."""

import inspect
import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ropecore_tools.kit.transformers_model import NoReference, modeling_module, parsed_config

RopeIndex = Callable[..., tuple[torch.Tensor, torch.Tensor]]

_PER_TOKEN = ("input_ids", "attention_mask", "mm_token_type_ids")


def reference_positions(
    config: Mapping[str, Any], input_ids: Any, inputs: Mapping[str, Any], takes_all: bool = False
) -> tuple[NDArray[Any], int | float] | None:
    """`(positions [axes, T], delta)` of one unpadded sequence, given its processor outputs.

    None where transformers has no `get_rope_index` for this config, or where that requires an
    output that `inputs` lacks. With `takes_all`, also where it has no parameter for one of them,
    since the model's forward pass may convert that one first.
    """
    if (get_rope_index := rope_index(config)) is None:
        return None
    given = {"attention_mask": [1] * np.size(input_ids), **inputs, "input_ids": input_ids}
    arguments = {name: _tensor(name, value) for name, value in given.items() if value is not None}
    signature = inspect.signature(get_rope_index)
    if takes_all and arguments.keys() - {*signature.parameters, *_PER_TOKEN}:
        return None
    try:
        call = signature.bind(**{k: v for k, v in arguments.items() if k in signature.parameters})
    except TypeError:
        return None
    positions, deltas = get_rope_index(*call.args, **call.kwargs)
    return positions[:, 0].numpy(), deltas.item()


def rope_index(config: Mapping[str, Any]) -> RopeIndex | None:
    """The `get_rope_index` method of a model without weights, or None if there is none."""
    return _rope_index(json.dumps(dict(config), sort_keys=True))


@lru_cache(maxsize=64)
def _rope_index(config_text: str) -> RopeIndex | None:
    try:
        config = parsed_config(json.loads(config_text))
        module, config_class = modeling_module(config)
    except NoReference:
        return None
    classes = [
        value
        for name, value in vars(module).items()
        if name in module.__all__ and "PreTrained" not in name and hasattr(value, "get_rope_index")
    ]
    # A model of several stages keeps the method in the first, which has a section of its own.
    for section in (config, *(getattr(config, key) for key in config.sub_configs)):
        for model_class in classes:
            if model_class.config_class is (config_class if section is config else type(section)):
                return _built(model_class, section)
    return None


def _built(model_class: Any, config: Any) -> RopeIndex:
    try:
        with torch.device("meta"):
            model = model_class(config)
    except (TypeError, ValueError):
        # A config may lack sizes that only the layers need. Positions need none of the layers.
        model = model_class.__new__(model_class)
        torch.nn.Module.__init__(model)
        model.config = config
    method: RopeIndex = model.get_rope_index
    return method


def _tensor(name: str, value: Any) -> Any:
    if not isinstance(value, list | tuple | np.ndarray | torch.Tensor):
        return value
    tensor = torch.as_tensor(value).clone()
    return tensor.reshape(1, -1) if name in _PER_TOKEN else tensor
