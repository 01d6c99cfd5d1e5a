"""Unusual values for the keys that bear on a model's step before attention."""

import transformers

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


def unusual(model_type):
    """Those of the keys that the model's config class has."""
    fields = transformers.CONFIG_MAPPING[model_type].__dataclass_fields__.keys()
    return {key: UNUSUAL[key] for key in UNUSUAL if key in fields - LEFT_OUT.get(model_type, set())}
