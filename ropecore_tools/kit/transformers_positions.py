"""The installed transformers' own `get_rope_index`, as an independent answer for positions."""

from __future__ import annotations

import importlib
import inspect
import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

RopeIndex = Callable[..., tuple[torch.Tensor, torch.Tensor]]

_PER_TOKEN = ("input_ids", "attention_mask", "mm_token_type_ids")


def reference_positions(
    config: Mapping[str, Any], input_ids: Any, inputs: Mapping[str, Any]
) -> tuple[NDArray[Any], int | float] | None:
    """`(positions [axes, T], delta)` of one unpadded sequence, given its processor outputs.

    None where transformers has no `get_rope_index` for this config, or where that requires an
    output that `inputs` lacks. Releases before 5.27 disagree on some videos: check the version.
    """
    if (get_rope_index := rope_index(config)) is None:
        return None
    given = {"attention_mask": [1] * np.size(input_ids), **inputs, "input_ids": input_ids}
    arguments = {name: _tensor(name, value) for name, value in given.items() if value is not None}
    # What a model's forward pass makes of these outputs before it asks for positions.
    if "video_second_per_grid" in arguments:
        arguments["second_per_grids"] = arguments["video_second_per_grid"]
    if "feature_attention_mask" in arguments:
        arguments.setdefault("audio_seqlens", arguments["feature_attention_mask"].sum(-1))

    signature = inspect.signature(get_rope_index)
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
    from transformers import CONFIG_MAPPING

    data = json.loads(config_text)
    if data.get("model_type") not in CONFIG_MAPPING:
        return None
    config = CONFIG_MAPPING[data["model_type"]].from_dict(data)
    module_name = type(config).__module__.replace(".configuration_", ".modeling_")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if error.name != module_name:
            raise
        return _built(_auto_class(config), config)
    classes = [
        value
        for name, value in vars(module).items()
        if name in module.__all__ and "PreTrained" not in name and hasattr(value, "get_rope_index")
    ]
    # A model of several stages keeps the method in the first, which has a section of its own.
    for section in (config, *(getattr(config, key) for key in config.sub_configs)):
        for model_class in classes:
            if model_class.config_class is type(section):
                return _built(model_class, section)
    return None


def _auto_class(config: Any) -> Any:
    """The class of a model type that has a config of its own but borrows another's code."""
    from transformers import MODEL_MAPPING

    return MODEL_MAPPING.get(type(config), None)


def _built(model_class: Any, config: Any) -> RopeIndex | None:
    if not hasattr(model_class, "get_rope_index"):
        return None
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
