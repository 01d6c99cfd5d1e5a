"""ERNIE 5.5, whose layers have either latent attention or DeepSeek V4's compressed attention.

Only the compressed layers are scaled. As in V4, the host applies the inverse rotation to their
output.
"""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    hookimpl,
    nested_layout,
    rope_block,
    rotary_spec,
    text_config,
    with_attention,
)

KEY = "compress_ratios"
SCALINGS = ("default", "yarn", "deepseek_yarn")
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
    if (block := rope_block(text)).string("rope_type", default=None) not in (None, *SCALINGS):
        block.refuse("rope_type", "must be 'yarn', the only scaling of this model's code.")
    as_v4 = text.with_values(
        model_type="deepseek_v4",
        layer_types=None,
        compress_ratios=[128],
        num_hidden_layers=1,
        rope_theta=rope_block(text).number("rope_theta", default=None),
    )
    compressed = nested_layout(as_v4)
    specs = {
        "compress": compressed.specs["compress"],
        "latent": (latent := _latent(text)),
    }
    head_dim = text.integer("index_head_dim", minimum=latent.rotary_dim)
    interleaves = text.flag("indexer_rope_interleave", default=False)
    specs["indexer"] = latent.replace(
        head_dim=head_dim, pairing="adjacent" if interleaves else "half"
    )
    layout = RopeLayout.per_layer(text, [LAYER_TYPES[ratio] for ratio in ratios], specs, KEY)
    step = compressed.attention["compress"]
    return with_attention(text, layout, {"compress": step, "latent": LATENT, "indexer": INDEXER})


def _scale(text: Config) -> float:
    sizes = (text.integer(f"hybrid_mla_qk_{part}_head_dim") for part in ("nope", "rope"))
    return float(sum(sizes) ** -0.5)


LATENT = Attention(v_norm=True, eps=None, scale=_scale)
INDEXER = Attention(norm="layer", only="k", bias=True, eps_key=None)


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
