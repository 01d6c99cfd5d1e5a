"""Command R, which pairs adjacent channels."""

from ropecore import Attention, Names, TextModel

cohere = TextModel(
    hidden_size=8192,
    heads=64,
    layers=40,
    max_position=8192,
    pairing="adjacent",
    base=500_000.0,
    attention=Attention(
        norm="layer",
        switch=("use_qk_norm", False),
        eps=1e-5,
        eps_key="layer_norm_eps",
        weights="per_head",
    ),
)

NAMES = Names(cohere, "cohere CohereForCausalLM CohereModel", verified="run")
