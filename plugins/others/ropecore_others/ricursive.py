"""Ricursive. Only its sliding layers rotate."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel, rope_block


def _unscaled(text: Config) -> Config:
    if (block := rope_block(text)).string("rope_type", default="default") != "default":
        block.refuse("rope_type", "is a scaling, which vLLM, the only code for this model, drops.")
    return text


ricursive = TextModel(
    hidden_size=5120,
    heads=80,
    layers=80,
    max_position=2097152,
    head_dim=128,
    fraction=1.0,
    layer_types={"sliding_attention": True, "full_attention": False},
    pattern=LayerPattern(usual="sliding_attention", period=5),
    prepare=_unscaled,
    attention=Attention(norm="rms"),
)

NAMES = Names(ricursive, "ricursive RicursiveForCausalLM", verified="run")
