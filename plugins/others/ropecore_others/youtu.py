"""Youtu-LLM."""

from ropecore import Attention, LatentModel, Names

youtu = LatentModel(
    layers=32,
    max_position=131072,
    pairing=None,
    type_aliases={"deepseek_yarn": "yarn"},
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=128),
)

NAMES = Names(youtu, "youtu YoutuModel YoutuForCausalLM", verified="run")
