"""AFMoE. Only its sliding layers rotate."""

from ropecore import Attention, LayerPattern, Names, TextModel

afmoe = TextModel(
    hidden_size=2048,
    heads=16,
    layers=32,
    max_position=16384,
    head_dim=128,
    layer_types={"sliding_attention": True, "full_attention": False},
    pattern=LayerPattern(
        usual="sliding_attention", period=4, period_key="global_attn_every_n_layers"
    ),
    attention=Attention(norm="rms", eps=1e-5),
)

NAMES = Names(afmoe, "afmoe AfmoeForCausalLM AfmoeModel", verified="run")
