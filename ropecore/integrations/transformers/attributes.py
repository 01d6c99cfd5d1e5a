"""Finds what else in a model follows from its scaling, such as the softmax scale of MLA."""

import copy
import math
from typing import Any

import torch
from torch import nn

from ropecore.errors import ConfigError, show
from ropecore.model import Model

Changes = list[tuple[nn.Module, str, object]]

_PLAIN = (int, float, str, dict, list, tuple)
_SOFTMAX_SCALE = "scaling"


def changed_attributes(
    decoder: Any, config: Any, rotaries: list[nn.Module], plain: Model, scaled: Model
) -> Changes:
    """The attributes that would differ had `decoder` been built from `config`.

    The model's own constructor tells: it builds a twin without weights from each config.
    """
    before, after = _twin(decoder, decoder.config), _twin(decoder, config)
    if _shapes(before) != _shapes(after):
        raise ConfigError("the shapes of its weights depend on its scaling or its length.")
    changes: Changes = []
    ratios = []
    for (path, old), new in zip(before.named_modules(), after.modules(), strict=True):
        for name, value in vars(old).items():
            if name.startswith("_") or not isinstance(value, _PLAIN) or value == vars(new)[name]:
                continue
            if (module := decoder.get_submodule(path)) in rotaries:
                continue
            if (held := vars(module).get(name)) != value:
                raise ConfigError(
                    f"{path}.{name} follows from the scaling, but is {show(held)} where the config "
                    f"gives {show(value)}. Was it changed after the model was built?"
                )
            changes.append((module, name, vars(new)[name]))
            if name == _SOFTMAX_SCALE:
                ratios.append(vars(new)[name] / value)
    _check_softmax(ratios, plain, scaled)
    return changes


def _twin(decoder: Any, config: Any) -> nn.Module:
    config = copy.deepcopy(config)
    config._attn_implementation = "eager"  # Others check for devices, dtypes and packages.
    with torch.device("meta"):
        twin: nn.Module = type(decoder)(config)
    return twin


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: x.shape for name, x in (*model.named_parameters(), *model.named_buffers())}


def _check_softmax(ratios: list[float], plain: Model, scaled: Model) -> None:
    wanted = [s.softmax_factor / plain.specs[n].softmax_factor for n, s in scaled.specs.items()]
    for ratio in ratios or [1.0]:
        if not any(math.isclose(ratio, each, rel_tol=1e-6) for each in wanted):
            raise ConfigError(
                f"the scaling multiplies its softmax scale by {ratio:g}, but by {wanted[0]:g} "
                f"according to the plugin for {scaled.architecture}."
            )
