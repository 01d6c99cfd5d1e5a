"""The model types of the two tables, and what transformers needs in order to build each."""

import copy
import json
import tomllib
from pathlib import Path

PLUGINS = Path(__file__).parents[2] / "plugins"
REMOTE_CODE = {"internlm2", "internvl_chat"}
SOME_ATTENTION = {"num_hidden_layers": 3, "layer_types": ["mamba", "attention", "mamba"]}
DENSE = {"num_hidden_layers": 2, "mlp_layer_types": ["dense", "dense"]}

# Keys without which transformers builds no model, or one that does not rotate.
NEEDS = {
    "bamba": {"attn_layer_indices": [1, 6]},
    "chameleon": {"vocabulary_map": {"<image>": 3}},
    "dbrx": {"attn_config": {"rope_theta": 10000.0, "clip_qkv": 8.0}},
    "deepseek_ocr2_text": DENSE,
    "dots1": {"n_routed_experts": 2, "n_shared_experts": 1, "num_experts_per_tok": 1},
    "esm": {"vocab_size": 33, "pad_token_id": 1, "position_embedding_type": "rotary"},
    "granitemoehybrid": SOME_ATTENTION | {"position_embedding_type": "rope"},
    "lfm2_moe": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "minimax_m3_vl_text": {"partial_rotary_factor": 0.5},
    "ministral": {"head_dim": 128},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "nemotron": {"num_key_value_heads": 8},
    "t5_gemma_module": {"dropout_rate": 0.0, "cross_attention_hidden_size": 64},
    "zamba2": {"use_mem_rope": True},
}
WRAPPER_NEEDS = {
    "minimax_m3_vl": {"text_config": NEEDS["minimax_m3_vl_text"]},
    "gemma4_assistant": {
        "text_config": {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
    },
}
SECTIONS = (
    "vlm_config",
    "text_config",
    "global_config",
    "decoder_config",
    "decoder",
    "esmc_config",
)


def model_types(plugin):
    """The plugin's model types that transformers has too."""
    manifest = tomllib.loads((PLUGINS / plugin / "pyproject.toml").read_text("utf-8"))
    groups = manifest["project"]["entry-points"]
    names = [*groups.get("ropecore.rope", ()), *groups.get("ropecore.mrope", ())]
    return [name for name in names if name.islower() and name not in REMOTE_CODE]


def table_variants(model_type):
    """`differential.variants`, with the other keys that must follow a change kept in step."""
    from support.differential import variants

    configs = variants(model_type, **NEEDS.get(model_type, {}))
    changed = configs["changed"]
    if "flow_head_config" in changed:
        changed["flow_head_config"]["condition_dim"] = changed["hidden_size"]
    if "mamba_expand" in changed and "mamba_d_head" in changed and not changed.get("mamba_d_ssm"):
        changed["mamba_d_head"] *= 2
    if model_type == "recurrent_gemma":  # transformers refuses to scale it.
        changed["rope_parameters"] = {"rope_theta": 777.0}
    if model_type == "dbrx":
        changed["attn_config"]["rope_theta"] = changed["rope_parameters"]["rope_theta"]
    return configs


def language_section(config):
    """The language model's config, as transformers reads it from a wrapper's."""
    from transformers import CONFIG_MAPPING

    parsed = CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))
    while key := next((key for key in SECTIONS if key in parsed.sub_configs), None):
        parsed = getattr(parsed, key)
    return json.loads(parsed.to_json_string(use_diff=False))


def wrapper_variants(model_type):
    """The saved config, one with no section, an empty section, and another base and scaling."""
    from support.differential import saved_config

    needs = WRAPPER_NEEDS.get(model_type, {})
    saved = saved_config(model_type, **needs)
    bare = {"model_type": model_type, **needs}
    empty, other = copy.deepcopy(bare), copy.deepcopy(saved)
    inner, section = empty, other
    while key := next((key for key in SECTIONS if key in section), None):
        section = section[key]
        inner = inner.setdefault(key, {})
        inner["model_type"] = section["model_type"]
    block = section["rope_parameters"]
    for part in [part for part in block.values() if isinstance(part, dict)] or [block]:
        part["rope_theta"] = 777.0
        if part["rope_type"] == "default":
            part.update(rope_type="linear", factor=3.0)
    if model_type == "fun_asr_nano":  # It must equal the adaptor's.
        inner["hidden_size"] = section["hidden_size"]
    return {"saved": saved, "bare": bare, "empty": empty, "changed": other}
