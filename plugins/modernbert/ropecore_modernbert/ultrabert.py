"""UltraBERT. A flat scaling is for the full-attention layers only."""

from ropecore import Attention, Config, LayerPattern, LayerRope, Names, TextModel

SLIDING, FULL = "sliding_attention", "full_attention"
PATTERN = LayerPattern(usual=SLIDING, period=3)


def _from_lists(config: Config) -> Config:
    """Released configs list each layer's window and base."""
    listed = config.strings("layer_types", default=None)
    if not listed and (windows := config.get("attention_windows")):
        if not isinstance(windows, tuple):
            raise config.error(
                "attention_windows", "must be a list, with one entry for each layer."
            )
        config = config.with_values(layer_types=[SLIDING if window else FULL for window in windows])
    if not isinstance(config.get("rope_theta"), tuple):
        return config
    bases = PATTERN.by_type(config, "rope_theta")
    return config.with_values(rope_theta=bases.get(FULL), sliding_rope_theta=bases.get(SLIDING))


ultrabert = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=32768,
    base=10_000,
    layer_types={
        SLIDING: LayerRope(base=10_000, base_key="sliding_rope_theta"),
        FULL: LayerRope(base=2_560_000, scaled=True),
    },
    pattern=PATTERN,
    prepare=_from_lists,
    attention=Attention(),
)

NAMES = Names(
    ultrabert,
    "ultrabert UltrabertModel UltrabertForMaskedLM UltrabertForSequenceClassification",
    "UltrabertForTokenClassification UltrabertForQuestionAnswering",
    verified="run",
)
