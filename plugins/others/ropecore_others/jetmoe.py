"""JetMoE."""

from ropecore import Attention, Names, TextModel

jetmoe = TextModel(
    hidden_size=2048,
    heads=32,
    layers=12,
    max_position=4096,
    head_dim=128,
    spellings={"head_dim": "kv_channels"},
    attention=Attention(),
)

NAMES = Names(
    jetmoe, "jetmoe JetMoeForCausalLM JetMoeForSequenceClassification JetMoeModel", verified="run"
)
