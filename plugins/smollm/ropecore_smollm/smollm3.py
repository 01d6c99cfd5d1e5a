"""SmolLM3, in which every fourth layer has no rotary."""

from ropecore import Attention, Names, TextModel

smollm3 = TextModel(
    hidden_size=2048,
    heads=16,
    layers=36,
    max_position=32768,
    base=2_000_000.0,
    nope_interval=4,
    attention=Attention(),
)

NAMES = Names(
    smollm3,
    "smollm3 SmolLM3Model SmolLM3ForCausalLM SmolLM3ForSequenceClassification",
    "SmolLM3ForTokenClassification SmolLM3ForQuestionAnswering",
    verified="run",
)
