"""Llama 4, which pairs adjacent channels. Its layers without rotary scale their queries."""

from dataclasses import replace

from ropecore import Attention, Config, Names, QueryScale, RopeLayout, TextModel

NORMED = Attention(
    norm="rms", switch=("use_qk_norm", True), eps=1e-5, weights=None, after_rotation=True
)


def _with_query_scale(text: Config, layout: RopeLayout) -> RopeLayout:
    # The model only tests the value, and the first checkpoints wrote a 4.
    key = "attn_temperature_tuning"
    written = text.get(key, True)
    if not (written if isinstance(written, int | None) else text.flag(key)):
        return layout
    length = text.integer("floor_scale", default=8192)
    strength = text.number("attn_scale", default=0.1, positive=False)
    return replace(layout, query_scales={None: QueryScale("steps", length, strength, offset=1)})


def _check_interval(text: Config) -> Config:
    """Released configs keep Meta's name for the interval, which this config's code never reads."""
    stated = text.integer("nope_layer_interval", default=None)
    if stated is None or text.get("no_rope_layers"):
        return text
    if stated != (used := text.integer("no_rope_layer_interval", default=4)):
        remedy = "Set no_rope_layer_interval instead."
        text.refuse("nope_layer_interval", f"is {stated}, but the model uses {used}. {remedy}")
    return text


llama4 = TextModel(
    hidden_size=5120,
    heads=40,
    layers=48,
    max_position=131072,
    head_dim=128,
    base=500_000.0,
    pairing="adjacent",
    nope_interval=4,
    prepare=_check_interval,
    finish=_with_query_scale,
    attention={"default": NORMED, None: Attention()},
)

NAMES = Names(
    llama4,
    "llama4 llama4_text Llama4TextModel Llama4ForCausalLM Llama4ForConditionalGeneration",
    verified="run",
)
