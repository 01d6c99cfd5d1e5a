"""ModernBERT and its decoder. A flat scaling is for all layers."""

from ropecore import Attention, Config, LayerPattern, LayerRope, Names, TextModel


def _bases(config: Config) -> Config:
    """A null local base, unlike an absent one, means the global base."""
    config.ignore("position_embedding_type")  # Released files say "absolute". No code reads it.
    if config.get("rope_theta") is not None:
        config.refuse("rope_theta", "would be ignored: set global_rope_theta and local_rope_theta.")
    if config.get("local_rope_theta", True) is not None:
        return config
    return config.with_values(local_rope_theta=config.number("global_rope_theta", default=160_000))


modernbert = TextModel(
    hidden_size=768,
    heads=12,
    layers=22,
    max_position=8192,
    layer_types={
        "sliding_attention": LayerRope(base=10_000, scaled=True, base_key="local_rope_theta"),
        "full_attention": LayerRope(base=160_000, scaled=True, base_key="global_rope_theta"),
    },
    pattern=LayerPattern(
        usual="sliding_attention", period=3, period_key="global_attn_every_n_layers", phase=0
    ),
    prepare=_bases,
    attention=Attention(),
)

NAMES = [
    Names(
        modernbert,
        "modernbert modernbert-decoder ModernBertModel ModernBertForMaskedLM",
        "ModernBertForSequenceClassification ModernBertForTokenClassification",
        "ModernBertForQuestionAnswering ModernBertForMultipleChoice ModernBertDecoderModel",
        "ModernBertDecoderForCausalLM ModernBertDecoderForSequenceClassification",
        verified="run",
    ),
    Names(modernbert, "ColBERTModernBertModel", verified="run"),
]
