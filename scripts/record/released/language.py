"""Language models with one position axis."""

import dataclasses
import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from job import Job, Json, KnownFault
from support import families_cases, table_cases
from support.attention_cases import COMMON, NEEDS, OWN_SIZES, SIZES, drops_base, small
from support.families_cases import LINEAR, F, S

from ropecore.testing import Reference, from_transformers
from ropecore_tools.kit.transformers_model import NoReference, language_config

PLAIN = [*table_cases.TEXT_MODELS, "qwen2", "qwen2_moe", "glm", "glm4", "glm4_moe"]
PLAIN += ["qwen3_omni_moe_talker_code_predictor"]
# Their attention derives an absent head_dim, but their rotary table fails on it.
HEAD_DIM_NEEDED = {"hunyuan_v1_dense", "hunyuan_v1_moe", "ministral"}

_TTS_WIDTH = {"hidden_size": 384, "flow_head_config": {"condition_dim": 384}}
_V4_LAYERS = [*S, "compressed_sparse_attention", "heavily_compressed_attention", *S]
_small = families_cases.small
# Further configs, for keys that no generated one reaches.
CONFIGS: dict[str, dict[str, Json]] = {
    "bamba": {"default sizes": {"model_type": "bamba", "attn_layer_indices": [1]}},
    "cohere2_moe": {
        "dense layers listed": _small("cohere2_moe", mlp_layer_types=["sparse", "dense"] * 4)
    },
    "dbrx": {
        "scaled": {
            "model_type": "dbrx",
            **NEEDS["dbrx"],
            **OWN_SIZES["dbrx"],
            "rope_scaling": LINEAR,
        }
    },
    "deepseek_ocr2_text": {
        "default depth": {"model_type": "deepseek_ocr2_text", "mlp_layer_types": ["dense"] * 32}
    },
    "dots3_note_text": {
        "narrow sliding heads": _small("dots3_note_text", swa_qk_rope_head_dim=4, swa_head_dim=20)
    },
    **{
        name: {"another width": {"model_type": name, **_TTS_WIDTH}}
        for name in ("gradium_phonon_tts", "pocket_tts")
    },
    "diffusion_gemma_text": {
        "a written fraction": _small(
            "diffusion_gemma_text", **families_cases.CHANGED["gemma4_text"]
        )
    },
    "gemma3n_text": {
        "default sharing": {"model_type": "gemma3n_text", **SIZES, "head_dim": 16},
    },
    "lfm2_moe": {
        "default depth": {"model_type": "lfm2_moe", "layer_types": ["conv", "full_attention"] * 16}
    },
    "moonshine_streaming": {
        "default sizes": {"model_type": "moonshine_streaming", "num_key_value_heads": 8}
    },
    "deepseek_v4": {"layers listed": _small("deepseek_v4", layer_types=_V4_LAYERS * 2)},
    "olmoe": {"clipped": {"model_type": "olmoe", **SIZES, **COMMON, "clip_qkv": 0.75}},
    **{
        name: {"across heads": {"model_type": name, **COMMON, "qk_norm_type": "olmo"}}
        for name in ("molmo2_text", "molmo3_text")
    },
    "llama4_text": {"untuned": _small("llama4_text", attn_temperature_tuning=False)},
    "ultrabert": {"layers listed": _small("ultrabert", layer_types=(F + S + S + F) * 2)},
}
ONLY_DERIVED = (
    "transformers cannot run this model with a head_dim that the hidden size does not give."
)
ONLY_WHOLE = "transformers cannot run this model with part of a head rotated."
NOT_LATENT = "transformers ignores this key, which DeepSeek-VL2's code and the engines read."
UNSCALED = "transformers refuses to scale this model. The scalings are the core's."
UNPROVEN: dict[str, dict[str, str]] = {
    **{name: {"head_dim": ONLY_DERIVED} for name in ("ergo", "modernbert", "olmoe")},
    "esmc": {
        "head_dim": ONLY_DERIVED,
        "num_key_value_heads": "transformers takes only as many as q has.",
    },
    **{
        name: {"partial_rotary_factor": ONLY_WHOLE}
        for name in ("cohere_asr_v2_decoder", "solar_open")
    },
    **{f"deepseek_{version}": {"use_mla": NOT_LATENT} for version in ("v2", "v3", "v32")},
    "dots3_note_text": {
        "swa_qk_rope_head_dim": "transformers takes only the value that follows from the other "
        "sizes."
    },
    "dbrx": {"rope_theta": "transformers cannot build this model without a written base."},
    "step3p5": {"yarn_only_types": "transformers ignores this key, which the engines read."},
    "recurrent_gemma": {"scaling": UNSCALED},
}


def refuse_known_faults(config: Json, parsed: Any) -> None:
    if drops_base(config, parsed):
        raise KnownFault("it drops the written rope_theta")
    if {"head_dim", own := parsed.attribute_map.get("head_dim")} <= config.keys():
        raise KnownFault(f"it lets head_dim overwrite {own}")
    if parsed.model_type == "gpt_neox" and "head_dim" in config:
        raise KnownFault("its table reads head_dim, and its attention does not")
    if ignored := config.keys() & {"use_mla", "yarn_only_types"}:
        raise KnownFault(f"it ignores {min(ignored)}")
    if parsed.model_type == "longcat_flash" and parsed.num_hidden_layers != config.get(
        "num_hidden_layers", parsed.num_hidden_layers
    ):
        raise KnownFault("it rounds an odd number of attentions down")
    blocks = parsed.rope_parameters.values() if parsed.model_type == "mimo_v2_flash" else ()
    if any(b["rope_type"] != "default" and "partial_rotary_factor" not in b for b in blocks):
        raise KnownFault("its scalings forget the model's default partial_rotary_factor")


def reference(config: Json) -> Reference:
    if slides := config.get("hybrid_layer_pattern"):  # MiMo's original name for the layer types.
        config = {"layer_types": [(F + S)[flag] for flag in slides]} | config
    parsed = language_config(config)
    model_type = parsed.model_type
    refuse_known_faults(config, parsed)
    if model_type in HEAD_DIM_NEEDED and parsed.head_dim is None:
        config = config | {"head_dim": parsed.hidden_size // parsed.num_attention_heads}
    if model_type == "dbrx" and "rope_theta" in config.get("attn_config", {}):
        config = {"rope_theta": config["attn_config"]["rope_theta"]} | config  # It overlooks that.
    try:
        found = from_transformers(config, axes=1)
    except NoReference as reason:
        if not str(reason).startswith("no layer of"):
            raise
        layers = [None] * parsed.num_hidden_layers
        return Reference(layers, context_length=parsed.max_position_embeddings)
    if model_type in ("hrm_text", "longcat_flash"):  # They count attentions, not modules.
        count = parsed.num_hidden_layers
        layers, steps = found.layers[:1] * count, found.attention[:1] * count
        found = dataclasses.replace(found, layers=layers, attention=steps)
    if scale := QUERY_SCALES.get(model_type):
        found = dataclasses.replace(found, query_scale=partial(scale, parsed))
    return found


def _source(parsed: Any) -> Any:
    return importlib.import_module(type(parsed).__module__.replace("configuration_", "modeling_"))


def _by_function(parsed: Any, layer: int, positions: list[int]) -> Any:
    keys = ("llama_4_scaling_beta", "original_max_position_embeddings")
    values = (parsed.rope_parameters.get(key) for key in keys)
    return _source(parsed).get_llama_4_attn_scale(torch.tensor([positions]), *values)


def _beam(parsed: Any, layer: int, positions: list[int]) -> Any:
    if parsed.rope_parameters.get(parsed.layer_types[layer]) is not None:
        return None
    return _source(parsed).compute_attention_scaling(torch.tensor([positions]))


def _llama4(parsed: Any, layer: int, positions: list[int]) -> Any:
    """The formula stands inside the attention's forward pass, so this is written from reading."""
    if not parsed.attn_temperature_tuning or parsed.no_rope_layers[layer]:
        return None
    steps = (torch.tensor(positions) + 1) // parsed.floor_scale
    return 1 + parsed.attn_scale * steps.double().log1p()


QUERY_SCALES = {
    "ministral3": _by_function,
    "mistral4": _by_function,
    "beam": _beam,
    "llama4_text": _llama4,
}


def jobs() -> Iterator[Job]:
    for name in sorted({*PLAIN, *families_cases.MODEL_TYPES} - {"nomic_bert", "roformer"}):
        rules = {k: v for k, v in families_cases.RULES.items() if v["model_type"] == name}
        configs = rules | CONFIGS.get(name, {})
        job = Job(name, partial(small, name), reference, configs, UNPROVEN.get(name, {}))
        # Its k holds the encoder's keys too, which YaRN's magnitude would set apart.
        yield dataclasses.replace(job, scalings=["linear"]) if name == "t5gemma2_decoder" else job
