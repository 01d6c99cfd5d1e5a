"""Granite 4. Only attention layers rotate, and only if `position_embedding_type` is "rope"."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def _rotates(config: Config) -> bool:
    written = config.string("position_embedding_type", default="nope")
    if written not in ("rope", "nope"):
        config.refuse("position_embedding_type", "must be 'rope', or 'nope' for no rotary.")
    return written == "rope"


granitemoehybrid = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    layer_types={"full_attention": True, "linear_attention": False},
    pattern=LayerPattern(
        usual="linear_attention",
        keys=("layers_block_type", "layer_types"),
        aliases={"attention": "full_attention", "mamba": "linear_attention"},
    ),
    rotates=_rotates,
    attention=Attention(scale=1.0, scale_key="attention_multiplier"),
)

NAMES = Names(
    granitemoehybrid,
    "granitemoehybrid GraniteMoeHybridForCausalLM GraniteMoeHybridModel",
    verified="run",
)
