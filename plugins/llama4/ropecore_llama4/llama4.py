"""Llama 4, which pairs adjacent channels. Its layers without rotary scale their queries."""

from dataclasses import replace

from ropecore import Config, Names, QueryScale, RopeLayout, TextModel


def _with_query_scale(text: Config, layout: RopeLayout) -> RopeLayout:
    # The model only tests the value, and the first checkpoints wrote a 4.
    key = "attn_temperature_tuning"
    written = text.get(key, True)
    if not (written if isinstance(written, int | None) else text.flag(key)):
        return layout
    length = text.integer("floor_scale", default=8192)
    strength = text.number("attn_scale", default=0.1, positive=False)
    return replace(layout, query_scales={None: QueryScale("steps", length, strength, offset=1)})


llama4 = TextModel(
    hidden_size=5120,
    heads=40,
    layers=48,
    max_position=131072,
    head_dim=128,
    base=500_000.0,
    pairing="adjacent",
    nope_interval=4,
    finish=_with_query_scale,
)

NAMES = Names(
    llama4,
    "llama4 llama4_text Llama4TextModel Llama4ForCausalLM Llama4ForConditionalGeneration",
    verified="run",
)
