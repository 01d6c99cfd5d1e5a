"""Dory. A flat scaling is for the full-attention layers. Layer indices count attentions."""

from ropecore import Config, LayerPattern, LayerRope, Names, TextModel, layer_count


def _without_mlp_blocks(config: Config) -> Config:
    """Dory's files count each attention and each feed-forward block as a layer."""
    blocks = config.strings("layer_types", default=None) or ()
    if "mlp" not in blocks:
        return config
    count = max((layer_count(config) or 0) // 2, 1)
    return config.with_values(layer_types=blocks[::2], num_hidden_layers=count)


dory = TextModel(
    hidden_size=2560,
    heads=16,
    layers=36,
    max_position=8192,
    head_dim=256,
    base=10_000,
    layer_types={
        "sliding_attention": LayerRope(base=10_000),
        "full_attention": LayerRope(base=10_000_000, scaled=True),
    },
    pattern=LayerPattern(usual="sliding_attention", period=4),
    prepare=_without_mlp_blocks,
    attention="it multiplies q, after an L2 norm, by the square of the learned weight sqk.",
)

NAMES = Names(dory, "dory DoryModel DoryForCausalLM", verified="run")
