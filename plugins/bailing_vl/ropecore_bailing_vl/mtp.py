"""Ling's MTP and DSpark heads. They have three axes where their target has vision."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ropecore import (
    Config,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    hookimpl,
    nested_layout,
    rope_block,
    text_config,
)

from . import bailing_moe_v3_vl as vision
from .rule import SECTIONS

DSPARK = "LingV3ForCausalLMDSparkMLA"
BLOCKS = ("rope_parameters", "rope_scaling")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The head's layers are like the target's with full attention."""
    config.ignore("model_type")
    if config.architecture == DSPARK and "dspark_bundle_format" in config:
        config = _unbundled(config)
    text, name = text_config(config), "full_attention"
    sectioned = (config, text, rope_block(text))
    if config.get("vision_config") or any(each.get(SECTIONS) for each in sectioned):
        layout = vision.rope_config(config)
    elif _is_hybrid(text):
        layout = nested_layout(text.with_values(model_type="BailingMoeV3ForCausalLM"))
    else:
        layout, name = nested_layout(text.with_values(model_type="bailing_moe")), "default"
    return replace(layout, specs={name: layout.specs[name]}, layers=[name] * _count(config, text))


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    return vision.mrope_input_positions(config, prompt)


def _unbundled(config: Config) -> Config:
    """The head's keys stand over its target's. So do its base, and its block in either spelling."""
    target, own = text_config(config), _plain(config.section("dspark_config"))
    blocks = {key: _plain(target.section(key)) for key in BLOCKS}
    bases = [block.pop("rope_theta", None) for block in blocks.values()]
    values = {"rope_theta": bases[1] or bases[0] or _plain(target.get("rope_theta"))}
    has_block = bool(own.keys() & set(BLOCKS))
    if has_block:  # The target's sections go with its block.
        blocks = {key: {} for key in (*BLOCKS, SECTIONS, "vision_config")}
    if any(isinstance(own.get(key), dict) and "rope_theta" in own[key] for key in BLOCKS):
        values = {"rope_theta": None}
    values |= {key: block or None for key, block in blocks.items()} | own
    values |= {"layer_group_size": 1, "architectures": None}
    if has_block or target is config:
        config.ignore(SECTIONS)
        return target.with_values(**values)
    return config.with_values(text_config=_plain(target.with_values(**values)))


def _plain(value: Any) -> Any:
    """A value as the file has it, to put into another section."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, tuple) else value


def _is_hybrid(text: Config) -> bool:
    """SGLang has one name for the head of Ling 2, which has ordinary attention, and the rest."""
    is_named = str(text.get("model_type")).startswith("bailing_hybrid")
    return is_named or text.architecture != "BailingMoeForCausalLMNextN"


def _count(config: Config, text: Config) -> int:
    if config.architecture == DSPARK:
        own = config.section("dspark_config")
        section = own if "num_hidden_layers" in own else text
        return section.integer("num_hidden_layers", maximum=1024)
    return text.integer("num_nextn_predict_layers", default=1, minimum=0, maximum=64) or 1


NAMES = [
    Names(__name__, "BailingMoeForCausalLMNextN BailingMoeV3MTPModel", verified="run"),
    Names(__name__, DSPARK),
]
