"""Nomic BERT. The keys of its original code are read too, though transformers ignores them."""

from dataclasses import replace

from ropecore import (
    Attention,
    Config,
    Names,
    RopeLayout,
    TextModel,
    head_size,
    hookimpl,
    layer_count,
    with_attention,
)

MODEL = TextModel(
    hidden_size=768,
    heads=12,
    layers=12,
    max_position=2048,
    base=1_000.0,
    pairing_flags={"rotary_emb_interleaved": "adjacent"},
)


class NomicBert:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        text = MODEL.text(config)
        return with_attention(text, self._layout(text), Attention())

    def _layout(self, text: Config) -> RopeLayout:
        if text.number("rotary_emb_scale_base", default=None, positive=False):
            raise text.error("rotary_emb_scale_base", "asks for xPos, which is not a rotation.")
        if text.flag("rotary_head_dim", default=None):
            raise text.error("rotary_head_dim", "is true, so heads take the place of positions.")
        if text.get("max_position_embeddings") is not None:  # Files have both, with unlike values.
            text = text.with_values(n_positions=None)
        longest = text.integer("max_position_embeddings", "n_positions")
        fraction = text.number("rotary_emb_fraction", default=None, positive=False)
        if fraction == 0:
            return RopeLayout({"default": None}, context_length=longest)
        model = MODEL
        if fraction:
            if not 2 / head_size(text) <= fraction <= 1:
                raise text.error("rotary_emb_fraction", "must be at most 1, and leave a pair.")
            model = replace(MODEL, rotary_dim=int(head_size(text) * fraction))
            if text.integer("rotary_dim", default=None) not in (None, model.rotary_dim):
                text.refuse("rotary_dim", "disagrees with rotary_emb_fraction. Remove it.")
            text = text.with_values(rotary_dim=None)
        spec = model.spec(_with_dynamic_scaling(text, longest))
        scaled = (spec.scaling and spec.scaling.context_length) or 0
        layout = RopeLayout.uniform(spec, layer_count(text))
        return replace(layout, context_length=max(longest, scaled))


def _with_dynamic_scaling(text: Config, longest: int) -> Config:
    """It starts at `max_trained_positions`, and not at the maximum position."""
    if factor := text.number("rotary_scaling_factor", default=None, positive=False):
        block = {**text.section("rope_parameters"), "rope_type": "dynamic", "factor": factor}
        text = text.with_values(rope_parameters=block)
    if MODEL.block(text).get("rope_type") != "dynamic":
        return text
    trained = text.integer("max_trained_positions", default=2048 if factor else longest)
    return text.with_values(max_position_embeddings=trained, n_positions=None)


nomic_bert = NomicBert()

NAMES = Names(
    nomic_bert,
    "nomic_bert NomicBertForMaskedLM NomicBertForSequenceClassification",
    "NomicBertForTokenClassification NomicBertModel",
    verified="run",
)
