"""A.X K1."""

from ropecore import Attention, LatentModel, Names

axk1 = LatentModel(
    layers=61,
    max_position=32768,
    pairing=None,
    type_aliases={"deepseek_yarn": "yarn"},
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=128),
)

NAMES = Names(
    axk1,
    "axk1 AXK1Model AXK1ForCausalLM AXK1ForSequenceClassification AXK1ForTokenClassification",
    verified="run",
)
