"""Llama 3.2 Vision. Its cross-attention layers have no rotary."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel, Wrapper


def _self_attention(config: Config, count: int) -> set[int]:
    crossing = config.integers("cross_attention_layers", default=tuple(range(3, 40, 5)))
    return set(range(count)) - set(crossing)


mllama_text_model = TextModel(
    hidden_size=4096,
    heads=32,
    layers=40,
    max_position=131072,
    head_dim="derived",
    base=500_000.0,
    layer_types={"full_attention": True, "cross_attention": False},
    pattern=LayerPattern(usual="cross_attention", at=_self_attention, keys=()),
    attention={"full_attention": Attention(), "cross_attention": Attention(norm="rms", eps=1e-5)},
)
mllama = Wrapper(language_model="mllama_text_model", fixed=True)

NAMES = [
    Names(mllama_text_model, "mllama_text_model MllamaForCausalLM MllamaTextModel", verified="run"),
    Names(mllama, "mllama MllamaForConditionalGeneration MllamaModel", verified="run"),
]
