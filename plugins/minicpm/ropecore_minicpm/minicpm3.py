"""MiniCPM3."""

from ropecore import Attention, LatentModel, Names

minicpm3 = LatentModel(
    layers=62,
    max_position=32768,
    rope_head_dim=32,
    pairing="half",
    type_aliases={"deepseek_yarn": "yarn"},
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=64),
)

NAMES = Names(
    minicpm3,
    "minicpm3 MiniCPM3Model MiniCPM3ForCausalLM MiniCPM3ForSequenceClassification",
    verified="run",
)
