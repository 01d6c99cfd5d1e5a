"""Plans a new scaling: what would differ, had the model been built from the scaled config.

The model's own constructor tells, by building a twin without weights from each config. So all
that follows from a scaling is found, such as the softmax scale of MLA.
"""

import copy
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from ropecore.errors import ConfigError, quietly, show
from ropecore.loading import load
from ropecore.model import Model
from ropecore_hosts.transformers import configs
from ropecore_hosts.transformers.edits import Change
from ropecore_hosts.transformers.reference import plain_attributes, rebuilt
from ropecore_hosts.transformers.trial import Seen

_SOFTMAX_SCALE = "scaling"


class Rescaling(NamedTuple):
    rotaries: dict[nn.Module, nn.Module]  # each stock rotary module, and its scaled counterpart
    changes: list[Change]


def plan_rescaling(
    root: Any,
    decoder: Any,
    seen: Seen,
    rope_scaling: Mapping[str, Any],
    plain: Model,
    scaled: Model,
) -> Rescaling:
    rotaries = seen.recorders
    copies = configs.scaled_copies(root, decoder, rope_scaling, seen.keys, plain, scaled)
    before = _twin(decoder, decoder.config)
    after = _twin(decoder, configs.reloaded(copies[id(decoder.config)]))
    if quietly(load, copies[id(root.config)]).specs != scaled.specs:
        raise ConfigError(f"its config cannot store {show(rope_scaling)}.")
    if _shapes(before) != _shapes(after):
        raise ConfigError("the shapes of its weights depend on its scaling or its length.")

    paths = {module: path for path, module in decoder.named_modules() if module in rotaries}
    counterparts = {stock: _with_values(after.get_submodule(path)) for stock, path in paths.items()}
    changes = _changed_attributes(decoder, before, after, paths.values())
    _check_softmax(changes, plain, scaled)
    changes += [
        (module, name, copies[id(config)])
        for module in root.modules()
        if module not in rotaries
        for name, config in configs.held_by(module).items()
    ]
    return Rescaling(counterparts, changes)


def _twin(decoder: Any, config: Any) -> nn.Module:
    config = copy.deepcopy(config)
    config._attn_implementation = "eager"  # Others check for devices, dtypes and packages.
    with torch.device("meta"):
        twin: nn.Module = type(decoder)(config)
    return twin


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: x.shape for name, x in (*model.named_parameters(), *model.named_buffers())}


def _with_values(rotary: nn.Module) -> nn.Module:
    """A twin's rotary module, with real frequencies."""
    real = rebuilt(rotary, rotary.config)
    if plain_attributes(real) != plain_attributes(rotary):
        raise ConfigError(f"one of its {type(rotary).__name__}s does not follow from a config.")
    return real


def _changed_attributes(
    decoder: nn.Module, before: nn.Module, after: nn.Module, skipped: Collection[str]
) -> list[Change]:
    changes: list[Change] = []
    for (path, old), new in zip(before.named_modules(), after.modules(), strict=True):
        for name, value in plain_attributes(old).items():
            if path in skipped or value == vars(new)[name]:
                continue
            module = decoder.get_submodule(path)
            if (held := vars(module).get(name)) != value:
                raise ConfigError(
                    f"{path}.{name} follows from the scaling, but is {show(held)} where the config "
                    f"gives {show(value)}. Was it changed after the model was built?"
                )
            changes.append((module, name, vars(new)[name]))
    return changes


def _check_softmax(changes: list[Change], plain: Model, scaled: Model) -> None:
    ratios = [new / vars(module)[name] for module, name, new in changes if name == _SOFTMAX_SCALE]
    wanted = [s.softmax_factor / plain.specs[n].softmax_factor for n, s in scaled.specs.items()]
    for ratio in ratios or [1.0]:
        if not any(math.isclose(ratio, each, rel_tol=1e-6) for each in wanted):
            raise ConfigError(
                f"the scaling multiplies its softmax scale by {ratio:g}, but by {wanted[0]:g} "
                f"according to the plugin for {scaled.architecture}."
            )
