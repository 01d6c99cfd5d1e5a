"""OLMoE."""

from ropecore import Attention, Config, Names, TextModel


def _step(text: Config, layer: int) -> Attention | str:
    if text.number("clip_qkv", default=None):
        return "with clip_qkv, it clips q and k after their norm. Apply both before the rotation."
    return Attention(norm="rms", eps=1e-5, across_heads=True)


olmoe = TextModel(hidden_size=2048, heads=16, layers=16, max_position=4096, attention=_step)

NAMES = Names(olmoe, "olmoe OlmoeForCausalLM OlmoeModel", verified="run")
