"""ERNIE 5.5, whose layers have either latent attention or DeepSeek V4's compressed attention.

Only the compressed layers are scaled. As in V4, the host applies the inverse rotation to their
output.
"""

from ropecore import (
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    nested_layout,
    rope_block,
    rotary_spec,
    text_config,
)

KEY = "compress_ratios"
LAYER_TYPES = {-2: "latent", 128: "compress"}


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    # SGLang adds the first key, and moves the file's ratios to the second.
    text.ignore("index_fused_neox_rope")
    ratios = text.integers(f"checkpoint_{KEY}", default=None, minimum=-2)
    ratios = ratios or text.integers(KEY, minimum=-2)
    if not ratios or set(ratios) - LAYER_TYPES.keys():
        raise text.error(
            KEY, "must hold -2 for each latent layer, and 128 for each compressed one."
        )
    for key in ("head_dim", "qk_rope_head_dim", "compress_rope_theta"):
        text.number(key)  # V4's defaults are not this model's.
    as_v4 = text.with_values(
        model_type="deepseek_v4",
        layer_types=None,
        compress_ratios=[128],
        num_hidden_layers=1,
        rope_theta=rope_block(text).number("rope_theta", default=None),
    )
    specs = {
        "compress": nested_layout(as_v4).specs["compress"],
        "latent": (latent := _latent(text)),
    }
    head_dim = text.integer("index_head_dim", minimum=latent.rotary_dim)
    interleaves = text.flag("indexer_rope_interleave", default=False)
    specs["indexer"] = latent.replace(
        head_dim=head_dim, pairing="adjacent" if interleaves else "half"
    )
    return RopeLayout.per_layer(text, [LAYER_TYPES[ratio] for ratio in ratios], specs, KEY)


def _latent(text: Config) -> RotarySpec:
    unscaled = rope_block(text).with_values(
        rope_type="default", factor=None, partial_rotary_factor=None
    )
    return rotary_spec(
        text,
        unscaled,
        pairing="adjacent" if text.flag("rope_interleave", default=True) else "half",
        head_dim=text.integer("hybrid_mla_qk_rope_head_dim"),
    )


NAMES = Names(__name__, "ernie5_5_moe Ernie5_5_MoeForCausalLM", verified="run")
