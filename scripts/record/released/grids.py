"""M-RoPE models whose images and videos are plain grids, and their language models alone."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

from job import Job, Json, KnownFault
from language import UNSCALED
from support.grid_prompts import FAMILIES, IMAGE, Family

from ropecore.testing import Reference, from_transformers
from ropecore_tools.kit.transformers_model import parsed_config

# A language model that has hooks of its own, and the model whose section is its example.
TEXT_ONLY = {
    "CohereCompassForCausalLM": "cohere_compass",
    "Qwen3_5ForCausalLM": "qwen3_5",
    "Qwen3_5MoeForCausalLM": "qwen3_5_moe",
    "Qwen4ForCausalLM": "qwen4",
    "Qwen4ExpForCausalLM": "qwen4_exp",
}
_WIDE_INDEXER = {f"indexer_{key}": 1 for key in ("n_heads", "kv_heads")} | {
    "indexer_head_dim": 256,
    "indexer_budget": 4,
    "indexer_compress_ratio": 4,
}
_BOTH_TYPES = {
    "model_type": "cohere_compass_text",
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
        "full_attention": None,
    },
}
# Its default sections need half of its default head.
_HALF_HEAD = {"model_type": "glm4v", "text_config": {"partial_rotary_factor": 0.5}}
CONFIGS = {
    "glm4v": {"default sizes": _HALF_HEAD},
    "cohere_compass": {"sliding": {"model_type": "cohere_compass", "text_config": _BOTH_TYPES}},
    "CohereCompassForCausalLM": {"sliding": _BOTH_TYPES},
    "qwen4_exp": {"default heads": {"model_type": "qwen4_exp", "text_config": _WIDE_INDEXER}},
    "Qwen4ExpForCausalLM": {
        "default heads": {"model_type": "qwen4_exp_text", **_WIDE_INDEXER},
        "listed layers": {
            "model_type": "qwen4_exp_text",
            **_WIDE_INDEXER,
            "num_hidden_layers": 2,
            "layer_types": ["indexed_attention", "linear_attention"],
        },
    },
}
UNPROVEN = {name: {"scaling": UNSCALED} for name in ("cosmos3_edge", "ernie4_5_vl_moe")}


def example(family: Family) -> Json:
    config: Json = family.config
    text = config["text_config"] | {"num_hidden_layers": 5, "max_position_embeddings": 256}
    text.pop("layer_types", None)
    text["rms_norm_eps"] = 0.03
    if "qk_rope_head_dim" in text:
        text["index_head_dim"] = 24
    sections = [3, 3, 2] if family.frame_merge > 1 else [4, 3, 1]
    block = {"rope_type": "default", "rope_theta": 700.0, "mrope_section": sections}
    is_keyed = "full_attention" in text["rope_parameters"]
    text["rope_parameters"] = {"full_attention": block} if is_keyed else block
    vision = {"depth": 1, "spatial_merge_size": 3}
    if family.timed:
        vision["tokens_per_second"] = 5
    if family.frame_merge > 1:
        vision["temporal_merge_size"] = family.frame_merge
    if family.frame_id != IMAGE:
        del config["video_start_token_id"], config["video_end_token_id"]
    return config | {"vision_config": vision, "text_config": text}


def text_example(family: Family) -> Json:
    return {"model_type": f"{family.model_type}_text", **example(family)["text_config"]}


def without_original_keys(config: Json) -> Json:
    """transformers ignores the keys of ERNIE's original configs. Give it their values."""
    config = copy.deepcopy(config)
    for old, new in (("spatial_conv", "spatial_merge"), ("temporal_conv", "temporal_merge")):
        if f"{old}_size" in config:
            config.setdefault("vision_config", {})[f"{new}_size"] = config[f"{old}_size"]
    text = config.get("text_config", {})
    if time := text.get("freq_allocation"):
        parsed = parsed_config(config).text_config
        side = (
            text.get("head_dim", parsed.hidden_size // parsed.num_attention_heads) // 2 - time
        ) // 2
        text.setdefault("rope_parameters", {})["mrope_section"] = [side, side, time]
    return config


def reference(family: Family, config: Json) -> Reference:
    if family.frame_merge > 1:
        config = without_original_keys(config)
    parsed = parsed_config(config)
    text = parsed.text_config
    derived = text.hidden_size // text.num_attention_heads
    if text.model_type == "glm4v_text" and getattr(text, "head_dim", derived) != derived:
        raise KnownFault("its table reads head_dim, and its attention does not")
    per_frame = family.per_frame and not family.frames_touch
    layout: dict[str, Any] = {"per_frame": per_frame, "extra_columns": family.extra_columns}
    if family.timed:
        layout["second_per_grid_ts"] = [0.7, 1.25, 0.1]
    if family.frame_merge > 1:
        layout["frame_merge"] = parsed.vision_config.temporal_merge_size
    if family.frame_id == IMAGE:
        layout["video"] = parsed.image_token_id
        layout["video_markers"] = parsed.video_start_token_id, parsed.video_end_token_id
    return from_transformers(config, **layout)


def jobs() -> Iterator[Job]:
    families = {family.model_type: family for family in FAMILIES}
    for name, family in families.items():
        ask = partial(reference, family)
        yield Job(
            name, partial(example, family), ask, CONFIGS.get(name, {}), UNPROVEN.get(name, {})
        )
    for name, whole in TEXT_ONLY.items():
        text = partial(text_example, families[whole])
        yield Job(name, text, from_transformers, CONFIGS.get(name, {}))
