"""Check the text models and wrappers against the installed transformers.

Reports defaults that differ from the config classes, architecture names that nothing claims, and
model types with rotary that no plugin serves or refuses. Exits with 1 if there is any.

Usage: python scripts/check_defaults.py [MODEL_TYPE ...]
"""

import argparse
import dataclasses
import importlib
import importlib.util
import inspect
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import transformers
from transformers import CONFIG_MAPPING
from transformers.models.auto import modeling_auto

import ropecore
from ropecore import registry
from ropecore.plugin_system import resolver

BLOCKS = (ropecore.TextModel, ropecore.Wrapper)
UNRUNNABLE_DEFAULTS = {"glm4_moe"}  # Its default sizes give an odd number of rotated channels.
ROTARY_FIELDS = {"rope_parameters", "rope_theta", "rotary_dim"}
WHOLE_MODEL = re.compile("(?<!PreTrained)(?<!Vision)(?<!Encoder)Model$|For[A-Z]")
# Types that rotate the patches of an image, or the frames of a sound or a series, not tokens.
NOT_LANGUAGE = re.compile(
    "vision|_vit|audio|codec|^mimi|_encoder$|_dit$|^sam[23]|^(edgetam_video|efficientloftr|"
    "eomt_dinov3|mlcd|pixtral|sapiens2|timesfm2_5|nemotron3_5_transcribe_word_timestamp)$"
)


def is_declared(model_type: str) -> bool:
    """Whether a building block serves it with one axis, so that its defaults are plain data."""
    plugin = resolver.plugin_for(model_type)
    return plugin is not None and type(plugin.implementation) in BLOCKS


def architectures(model_type: str) -> list[str]:
    """The names of the whole models that transformers has for a model type."""
    config_class = CONFIG_MAPPING[model_type]
    module = config_class.__module__.replace(".configuration_", ".modeling_")
    if importlib.util.find_spec(module) is None:
        return []
    mapped = set()
    for name, mapping in vars(modeling_auto).items():
        if name.endswith("_MAPPING_NAMES") and name.startswith("MODEL"):
            entry = mapping.get(model_type, ())
            mapped |= {entry} if isinstance(entry, str) else set(entry)
    return sorted(
        name
        for name, model in vars(importlib.import_module(module)).items()
        if inspect.isclass(model)
        and model.__module__ == module
        and getattr(model, "config_class", None) is config_class
        and (name in mapped or WHOLE_MODEL.search(name))
    )


def default_differences(model_type: str) -> Iterator[str]:
    """A config with no keys must load like the one that transformers fills in."""
    if model_type in UNRUNNABLE_DEFAULTS:
        return
    try:
        filled = CONFIG_MAPPING[model_type]().to_dict()
    except Exception:  # Some wrappers have no valid default.
        return
    bare = ropecore.load({}, architecture=model_type)
    full = ropecore.load(filled, architecture=model_type)
    for name in ("specs", "layers", "context_length"):
        if getattr(bare, name) != getattr(full, name):
            yield f"its default {name} is not that of {CONFIG_MAPPING[model_type].__name__}"


def is_claimed(name: str) -> bool:
    """Whether a plugin serves the name, or refuses it with a reason."""
    try:
        registry.supports(name) or ropecore.load({}, architecture=name)
    except ropecore.ConfigError as error:
        return not isinstance(error, ropecore.UnknownArchitectureError)
    return True


def has_rotary(config_class: Any) -> bool:
    """Whether it is a language model with rotary, or by default wraps one."""
    if NOT_LANGUAGE.search(config_class.model_type) and "text_config" not in _sections(
        config_class
    ):
        return False
    if ROTARY_FIELDS & {field.name for field in dataclasses.fields(config_class)}:
        return True
    return any(has_rotary(section) for section in _sections(config_class).values())


def _sections(config_class: Any) -> dict[str, Any]:
    sections = dict(config_class.sub_configs)
    for key, default in (getattr(config_class, "sub_configs_defaults", None) or {}).items():
        if (model_type := getattr(default, "model_type", None)) in CONFIG_MAPPING:
            sections[key] = CONFIG_MAPPING[model_type]
    return {key: value for key, value in sections.items() if hasattr(value, "model_type")}


def problems(chosen: list[str]) -> Iterator[str]:
    for model_type in chosen or CONFIG_MAPPING:
        if is_declared(model_type):
            try:
                yield from (f"{model_type}: {text}" for text in default_differences(model_type))
            except ropecore.RopeError as error:
                yield f"{model_type}: its default config does not load: {error}"
            for name in architectures(model_type):
                if not is_claimed(name):
                    yield f"{model_type}: no plugin claims its architecture {name}"
        elif not is_claimed(model_type) and has_rotary(CONFIG_MAPPING[model_type]):
            yield f"{model_type}: has rotary, and no plugin claims it"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model_types", nargs="*", help="default: all that transformers has")
    chosen = parser.parse_args(arguments).model_types
    if unknown := [name for name in chosen if name not in CONFIG_MAPPING]:
        parser.error(f"transformers {transformers.__version__} has no {', '.join(unknown)}")
    transformers.logging.set_verbosity_error()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ropecore.RopeWarning)
        found = list(problems(chosen))
    print(*found, f"{len(found)} problems with transformers {transformers.__version__}", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
