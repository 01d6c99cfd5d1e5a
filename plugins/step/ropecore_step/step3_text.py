"""Step 3."""

from ropecore import Attention, Names, TextModel

step3_text = TextModel(
    hidden_size=7168,
    heads=64,
    layers=61,
    max_position=65536,
    head_dim=256,
    base=500_000.0,
    fraction=1.0,
    attention=Attention(),
    spellings={"max_position_embeddings": "max_position_embedding"},
)

NAMES = Names(step3_text, "step3_text Step3TextForCausalLM", verified="run")
