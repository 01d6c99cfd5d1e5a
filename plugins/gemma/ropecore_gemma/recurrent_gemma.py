"""RecurrentGemma. Only its attention layers rotate."""

from ropecore import Attention, Config, LayerPattern, Names, TextModel


def _attention_layers(config: Config, count: int) -> list[int]:
    cycle = config.strings("block_types", default=("recurrent", "recurrent", "attention"))
    if not cycle or set(cycle) - {"recurrent", "attention"}:
        raise config.error("block_types", "must be a list of 'recurrent' and 'attention'.")
    return [i for i in range(count) if cycle[i % len(cycle)] == "attention"]


recurrent_gemma = TextModel(
    hidden_size=2560,
    heads=10,
    layers=26,
    fraction=0.5,
    layer_types={"sliding_attention": True, "linear_attention": False},
    pattern=LayerPattern(
        usual="linear_attention", special="sliding_attention", at=_attention_layers, keys=()
    ),
    attention=Attention(),
)

NAMES = Names(
    recurrent_gemma, "recurrent_gemma RecurrentGemmaForCausalLM RecurrentGemmaModel", verified="run"
)
