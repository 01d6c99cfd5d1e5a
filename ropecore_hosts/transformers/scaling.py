"""Plans a new scaling: what would differ, had the model been built from the scaled config.

The model's own constructor tells, by building a twin without weights from each config. So all
that follows from a scaling is found, such as the softmax scale of MLA.
"""

import math
from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from ropecore import ConfigError, Model
from ropecore_hosts.transformers import configs
from ropecore_hosts.transformers.trial import plain_attributes, rebuilt
from ropecore_hosts.transformers.undo import Change
from ropecore_hosts.transformers.weightless import with_attention

_SOFTMAX_SCALE = "scaling"


def rescaled(
    root: Any,
    decoder: Any,
    rotaries: Collection[nn.Module],
    copies: dict[int, Any],
    plain: Model,
    scaled: Model,
) -> tuple[dict[nn.Module, nn.Module], list[Change]]:
    """Each rotary module's scaled counterpart, and the changes, given the scaled configs."""
    before = _twin(decoder, decoder.config)
    after = _twin(decoder, configs.reloaded(copies[id(decoder.config)]))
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
    return counterparts, changes


def _twin(decoder: Any, config: Any) -> nn.Module:
    with torch.device("meta"):  # Other kinds of attention check for devices, dtypes and packages.
        twin: nn.Module = type(decoder)(with_attention(config, "eager"))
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
                    f"{path}.{name} follows from the scaling, but is {held!r:.80} where the config "
                    f"gives {value!r:.80}. Was it changed after the model was built?"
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
