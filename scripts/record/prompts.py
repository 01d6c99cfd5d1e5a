"""Record again, in place, the vectors whose configs and prompts were chosen one by one.

They have the sizes of real M-RoPE models, and prompts with each kind of media. Every layer's
rotation and attention is measured anew. The positions are kept, since a few correct a fault of
transformers: `ropecore check --transformers` compares them with the installed release.

Usage: python scripts/record/prompts.py [PREFIX ...]
"""

import dataclasses
import json
import re
import sys
from pathlib import Path
from typing import Any

import transformers

from ropecore.testing import from_transformers, write_vectors
from ropecore_tools.kit.answers import answers
from ropecore_tools.kit.recorder import Recording

Json = dict[str, Any]

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
FILES = """
    cohere_compass cosmos3 ernie4_5_vl glm4v glm_image hunyuan_vl hy_v4_vl minicpmv4_7 neomme
    paddleocr_vl qwen2_5_omni qwen2_vl qwen3_5 qwen3_omni_moe qwen3_vl qwen4
""".split()  # noqa: SIM905
FOLDERS = {"minicpmv4_7": "minicpmv", "qwen2_5_omni": "qwen_omni", "qwen3_omni_moe": "qwen_omni"}
AXES = {"neomme": 2, "qwen3_omni_moe_talker_code_predictor": 1}
KEPT = ("name", "architecture", "config")
INDEXER = {"indexer_n_heads": 1, "indexer_kv_heads": 1, "indexer_head_dim": 256}
INDEXER |= {"indexer_budget": 4, "indexer_compress_ratio": 4}
# Where a sample's language model stands in its config, and the model type of that section.
STAGES = {
    "qwen2_5_omni_talker": (["talker_config"], "qwen2_5_omni_talker"),
    "qwen3_omni_moe_talker": (["talker_config", "text_config"], "qwen3_omni_moe_talker_text"),
    "qwen3_omni_moe_talker_code_predictor": (
        ["talker_config", "code_predictor_config"],
        "qwen3_omni_moe_talker_code_predictor",
    ),
}


def for_transformers(sample: Json) -> Json:
    """It loses the rope keys of a flat config, and lacks ERNIE's original spellings."""
    name, config = sample["name"], sample["config"]
    if name in STAGES:
        path, model_type = STAGES[name]
        for key in path:
            config = config.get(key, config)
        return {"shared_expert_intermediate_size": 8, **config, "model_type": model_type}
    if name == "glm4v_flat":
        return {**config, "model_type": "glm4v_text"}
    if name == "ernie4_5_vl_original":
        block = {"rope_theta": config["rope_theta"], "mrope_section": [5, 5, 6]}
        return {**config, "model_type": "ernie4_5_vl_moe_text", "rope_parameters": block}
    if name == "qwen4_exp":  # It builds no model without an indexer's sizes.
        return {**config, "text_config": config["text_config"] | INDEXER}
    return dict(config)


def again(sample: Json) -> Json:
    config = for_transformers(sample)
    found = from_transformers(config, axes=AXES.get(config["model_type"]))
    if sample["name"] == "qwen4_exp":
        found = dataclasses.replace(found, named={}, named_attention={})
    measured = answers(dataclasses.replace(found, positions=None), 0)
    kept = {key: sample[key] for key in KEPT if key in sample}
    oracle = {"oracle": re.sub(r"\d[\d.]*\d", transformers.__version__, sample["oracle"], count=1)}
    return kept | oracle | measured | ({"cases": sample["cases"]} if sample.get("cases") else {})


def main() -> None:
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    for name in FILES:
        if name.startswith(tuple(sys.argv[1:]) or ""):
            folder = FOLDERS.get(name, name)
            path = PLUGINS / folder / f"ropecore_{folder}" / "vectors" / f"{name}.json"
            samples = json.loads(path.read_bytes())["samples"]
            write_vectors(path, Recording([*map(again, samples)]))
            print("recorded", name, flush=True)


if __name__ == "__main__":
    main()
