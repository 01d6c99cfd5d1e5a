"""Small language models, with unusual values for the keys that bear on their attention."""

import inspect
import re

import transformers
from support import families_cases, table_cases

from ropecore_tools.kit.transformers_model import language_config, modeling_module

SIZES = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 4}
COMMON = {"num_hidden_layers": 5, "max_position_embeddings": 256, "rope_theta": 700.0}
# Where transformers refuses those sizes, or has other names for them.
OWN_SIZES = {
    "bamba": SIZES | {"mamba_n_heads": 4},
    "granitemoehybrid": SIZES | {"mamba_n_heads": 4},
    "codegen": {"n_embd": 64, "n_head": 4, "rotary_dim": 8, "n_layer": 3, "n_positions": 256},
    "gptj": {"n_embd": 64, "n_head": 4, "rotary_dim": 8, "n_layer": 3, "n_positions": 256},
    "dbrx": {"d_model": 64, "n_heads": 4, "n_layers": 3, "max_seq_len": 256},
    "gradium_phonon_tts": {"head_dim": 16},
    "pocket_tts": {"head_dim": 16},
    "jetmoe": {"kv_channels": 16},
    "minimax_m3_vl_text": {"head_dim": 16, "rotary_dim": 8},
    "moonshine": {
        f"{stack}_num_{what}": 4
        for stack in ("encoder", "decoder")
        for what in ("attention_heads", "key_value_heads", "hidden_layers")
    }
    | {"hidden_size": 160, "num_hidden_layers": 4},
    "moonshine_streaming": SIZES | {"hidden_size": 160},
}
WITHOUT_COMMON = {"codegen", "gptj", "dbrx"}
NEEDS = table_cases.NEEDS | {
    "dbrx": {"attn_config": {"rope_theta": 700.0, "clip_qkv": 8.0}},
    "glm4_moe": {"head_dim": 128},
    "zamba2": {"use_mem_rope": True, "layers_block_type": ["mamba", *["hybrid", "mamba"] * 2]},
}
UNUSUAL = {
    "rms_norm_eps": 0.03,
    "layer_norm_eps": 0.02,
    "norm_eps": 0.04,
    "use_qk_norm": True,
    "qk_layernorm": True,
    "qk_layer_norms": True,
    "clip_qkv": 0.75,
    "attention_multiplier": 0.3,
    "query_pre_attn_scalar": 50,
    "key_multiplier": 0.6,
    "qk_scale_factor": 1.7,
    "global_attention_scale": 1.4,
    "qk_nope_head_dim": 24,
    "num_kv_shared_layers": 2,
    "attention_value_scale": 1.0,
}
# With these, no step expresses the model, or transformers builds none.
LEFT_OUT = {"olmoe": {"clip_qkv"}, "dots3_note_text": {"qk_nope_head_dim"}}
LEFT_OUT |= {name: {"qk_nope_head_dim"} for name in ("longcat_flash", "mistral4")}
# They belong to the rotation, or to projections that the kit does not run.
KEPT = {"alibi", "partial_rotary_factor", "rope_theta", "rotary_value", "use_mem_rope"}
KEPT |= {"attention_bias", "use_shared_attention_adapter"}


def unusual(model_type):
    """Those of the keys that the model's config class has."""
    fields = transformers.CONFIG_MAPPING[model_type].__dataclass_fields__.keys()
    return {key: UNUSUAL[key] for key in UNUSUAL if key in fields - LEFT_OUT.get(model_type, set())}


def small(model_type):
    """A config with small heads, and with values that are no model's defaults."""
    if model_type in families_cases.MODEL_TYPES:
        return families_cases.changed(model_type) | unusual(model_type)
    config = {"model_type": model_type} | ({} if model_type in WITHOUT_COMMON else COMMON)
    config |= unusual(model_type) | NEEDS.get(model_type, {})
    config_class = transformers.CONFIG_MAPPING[model_type]
    has_head_dim = isinstance(config.get("head_dim", getattr(config_class, "head_dim", None)), int)
    config |= OWN_SIZES.get(model_type, SIZES | ({"head_dim": 32} if has_head_dim else {}))
    return in_block(config) if drops_base(config, language_config(config)) else config


def in_block(config):
    """With the base inside the block that the model has by default."""
    block = language_config(config).rope_parameters | {"rope_theta": config["rope_theta"]}
    block.pop("max_position_embeddings", None)
    return {k: v for k, v in config.items() if k != "rope_theta"} | {"rope_parameters": block}


def drops_base(config, parsed):
    """Some config classes put their default block in place of a base that stands outside one."""
    written, block = config.get("rope_theta"), getattr(parsed, "rope_parameters", None) or {}
    return isinstance(written, float) and block.get("rope_theta", written) != written


def other_branch(config):
    """With each flag flipped and each number changed that the source of an attention reads.

    So a key that a later transformers adds is tried too.
    """
    parsed = language_config(config)
    source = inspect.getsource(modeling_module(parsed)[0])
    attentions = re.findall(r"^class \w+(?:Attention|Indexer)\(.*?(?=^\S|\Z)", source, re.M | re.S)
    keys = set(re.findall(r'config(?:\.|, ")(\w+)', "".join(attentions))) - KEPT
    values = {key: vars(parsed).get(key) for key in keys}
    flags = {key: not value for key, value in values.items() if type(value) is bool}
    numbers = {key: value * 0.75 for key, value in values.items() if type(value) is float}
    return config | flags | numbers
