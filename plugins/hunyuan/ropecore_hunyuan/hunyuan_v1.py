"""Hunyuan, dense and MoE."""

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    rotary_spec,
    with_attention,
)

# SGLang can drop the norm, or share k and v between layers. transformers reads neither key.
STEP = Attention(
    norm="rms", eps=1e-5, after_rotation=True, assumes={"use_qk_norm": True, "use_cla": False}
)

MODEL = TextModel(hidden_size=4096, heads=32, layers=32, max_position=2048)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """A "dynamic" block with an `alpha` raises the base once, whatever the length."""
    text = MODEL.text(config)
    block = MODEL.block(text)
    head_dim = text.integer("head_dim", "attention_head_dim", default=None)
    spec = rotary_spec(text, block, head_dim=head_dim, partial=False)
    if alpha := block.number("alpha", default=None, positive=False):
        block.ignore("beta_fast", "beta_slow", "mscale", "mscale_all_dim")  # In released configs.
        if spec.scaling and spec.scaling.rope_type not in ("dynamic", "ntk"):
            trained = spec.scaling.base * alpha * alpha ** (1 / max(len(spec.inv_freq) - 1, 2))
            block.refuse(
                "alpha",
                f"would be ignored by {spec.scaling.rope_type!r} scaling. To keep its "
                f"effect, remove it and set rope_theta to {trained:.10g}.",
            )
    return with_attention(text, RopeLayout.uniform(spec, layer_count(text)), STEP)


NAMES = Names(
    __name__,
    "hunyuan_v1_dense hunyuan_v1_moe HunYuanDenseV1ForCausalLM HunYuanDenseV1Model",
    "HunYuanDenseV1ForSequenceClassification HunYuanMoEV1ForCausalLM HunYuanMoEV1Model",
    "HunYuanMoEV1ForSequenceClassification",
    verified="run",
)
