"""Ling's MTP and DSpark heads. They have three axes where their target has vision."""

from dataclasses import replace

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


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The head's layers are like the target's with full attention."""
    config.ignore("model_type")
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


def _is_hybrid(text: Config) -> bool:
    """SGLang has one name for the head of Ling 2, which has ordinary attention, and the rest."""
    is_named = str(text.get("model_type")).startswith("bailing_hybrid")
    return is_named or text.architecture != "BailingMoeForCausalLMNextN"


def _count(config: Config, text: Config) -> int:
    if config.architecture == "LingV3ForCausalLMDSparkMLA":
        own = config.section("dspark_config")
        section = own if "num_hidden_layers" in own else text
        return section.integer("num_hidden_layers", maximum=1024)
    return text.integer("num_nextn_predict_layers", default=1, minimum=0, maximum=64) or 1


NAMES = [
    Names(__name__, "BailingMoeForCausalLMNextN BailingMoeV3MTPModel", verified="run"),
    Names(__name__, "LingV3ForCausalLMDSparkMLA"),
]
