"""Alice AI. Its linear-attention layers have no rotary."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def _with_layer_types(text: Config) -> Config:
    """The model has no default pattern."""
    return text.with_values(layer_types=text.strings("layer_types"))


alice_ai = TextModel(
    base="required",
    fraction=1.0,
    layer_types={"full_attention": True, "linear_attention": False},
    pattern=LayerPattern(usual="full_attention"),
    prepare=_with_layer_types,
    attention=Attention(norm="rms", eps=None, weight_offset=1),
)

NAMES = Names(alice_ai, "alice_ai AliceAIForCausalLM", verified="run")
