"""GigaChat 3.5 and 4, which mix latent attention with linear attention. Only 4 has an indexer."""

from ropecore import Config, LayerPattern, Names, RopeLayout, hookimpl, text_config

from .served import ServedLatent, with_indexer

FULL, LINEAR = "full_attention", "linear_attention"
LATENT = ServedLatent(layers=12, max_position=4096, pairing=None)
PATTERN = LayerPattern(
    usual=LINEAR,
    at=lambda config, count: config.integers(
        "full_attention_layers", default=(), maximum=count - 1
    ),
    aliases={"attention": FULL},
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = LATENT.with_sizes(text_config(config)).with_defaults(rope_theta=100_000.0)
    attention = LATENT.attention(text)
    layout = RopeLayout.per_layer(text, PATTERN.types(text), {FULL: attention, LINEAR: None})
    return with_indexer(text, layout, attention)


NAMES = Names(
    __name__, "gigachat3_5 gigachat4 GigaChat35ForCausalLM GigaChat4ForCausalLM", verified="run"
)
