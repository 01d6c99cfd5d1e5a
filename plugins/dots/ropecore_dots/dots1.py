"""dots.llm1."""

from ropecore import Attention, Names, TextModel

dots1 = TextModel(
    hidden_size=4608, heads=32, layers=62, max_position=2048, attention=Attention(norm="rms")
)

NAMES = Names(dots1, "dots1 Dots1ForCausalLM Dots1Model", verified="run")
