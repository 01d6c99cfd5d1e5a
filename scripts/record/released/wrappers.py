"""Models that hold a language model with one axis, which transformers' config class finds."""

import dataclasses
import json
from collections.abc import Iterator
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import language
from job import Job, Json, KnownFault
from support import attention_cases, families_cases, table_cases

from ropecore.testing import Reference
from ropecore_tools.kit.transformers_model import parsed_config

# Their other parts must be as wide as the language model.
TIED_SIZES = {"fun_asr_nano", "granite_docling", "llava_onevision1_5"}
# Further stacks of layers: the name of each one's spec, and where its config is.
STACKS = {
    "blt": {name: f"{name}_config" for name in ("encoder", "decoder", "patcher")},
    "dia": {"encoder": "encoder_config"},
    "pi0": {"dit": "dit_config"},
    "pi05": {"dit": "dit_config"},
    "t5gemma": {"encoder": "encoder"},
    "t5gemma2": {"encoder": "encoder.text_config"},
}
CONFIGS: dict[str, dict[str, Json]] = {
    "apertus1p5": {
        "unscaled defaults": {
            "model_type": "apertus1p5",
            "text_config": {"rope_parameters": {"rope_type": "default", "rope_theta": 700.0}},
        }
    },
    "deepseek_ocr2": {
        "default depth": {
            "model_type": "deepseek_ocr2",
            "text_config": {"mlp_layer_types": ["dense"] * 32},
        }
    },
}


def small(model_type: str) -> Json:
    config: Json = table_cases.wrapper_variants(model_type)["empty"]
    section = language_section(config)
    inner = section["model_type"]
    if model_type in TIED_SIZES or inner.startswith("qwen3_5"):
        section |= (
            attention_cases.COMMON | {"rms_norm_eps": 0.03} | attention_cases.NEEDS.get(inner, {})
        )
    else:
        section |= attention_cases.small(inner)
    if model_type.endswith("_assistant"):
        del section["num_kv_shared_layers"]  # All its layers share.
    if attention_cases.drops_base(section, _parsed_section(config)):
        section["rope_parameters"] = {
            "rope_type": "default",
            "rope_theta": section.pop("rope_theta"),
        }
    for key in STACKS.get(model_type, {}).values():
        config[key] = attention_cases.SIZES | {"head_dim": 16, "rope_theta": 300.0}
    return config


def language_section(config: Json) -> Json:
    while key := next((key for key in table_cases.SECTIONS if key in config), None):
        config = config[key]
    return config


def _parsed_section(config: Json) -> Any:
    parsed = parsed_config(config)
    while key := next((key for key in table_cases.SECTIONS if key in parsed.sub_configs), None):
        parsed = getattr(parsed, key)
    return parsed


def reference(config: Json) -> Reference:
    parsed = _parsed_section(config)
    if attention_cases.drops_base(language_section(config), parsed):
        raise KnownFault("it drops the written rope_theta")
    found = _stack(parsed)
    named, steps = dict(found.named), dict(found.named_attention)
    for name, path in STACKS.get(config["model_type"], {}).items():
        stack = attrgetter(path)(parsed_config(config))
        other = _stack(stack)
        by_type = config["model_type"] == "t5gemma2"
        names = [f"{name}.{each}" for each in stack.layer_types] if by_type else [name]
        named |= zip(names, other.layers, strict=False)
        steps |= zip(names, other.attention, strict=False)
    return dataclasses.replace(found, named=named, named_attention=steps)


def t5gemma_encoder(config: Json) -> Reference:
    return _stack(parsed_config(config).encoder)


def _stack(parsed: Any) -> Reference:
    return _of_section(parsed.to_json_string(use_diff=False))


@lru_cache(maxsize=128)
def _of_section(text: str) -> Reference:
    """Many wrappers have the same language model."""
    return language.reference(json.loads(text))


def _t5gemma2() -> Json:
    encoder = families_cases.small("t5gemma2_text", rope_theta=900.0)
    decoder = attention_cases.small("t5gemma2_decoder")
    return {"model_type": "t5gemma2", "encoder": {"text_config": encoder}, "decoder": decoder}


def jobs() -> Iterator[Job]:
    for name in table_cases.WRAPPERS:
        yield Job(name, partial(small, name), reference, CONFIGS.get(name, {}))
    yield Job("T5GemmaEncoderModel", partial(small, "t5gemma"), t5gemma_encoder)
    yield Job("t5gemma2", _t5gemma2, reference, scalings=["linear"])
