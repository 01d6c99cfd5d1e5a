"""GTE, as transformers saves it and with its original code, whose model type is "new"."""

from dataclasses import replace

from ropecore import Attention, Config, Names, RopeLayout, TextModel, rope_block


def _own_ntk(text: Config, layout: RopeLayout) -> RopeLayout:
    """Here "ntk" slows every pair, the fastest too. `mixed_b` bends the curve."""
    spec = layout.specs["default"]
    if not (spec and spec.scaling and spec.scaling.rope_type == "ntk"):
        return layout
    base, factor, pairs = spec.scaling.base, spec.scaling.factor or 1.0, len(spec.inv_freq)
    power = rope_block(text).number("mixed_b", default=None) or 1.0
    inv_freq = [base ** (-i / pairs) / factor ** (((i + 1) / pairs) ** power) for i in range(pairs)]
    return replace(layout, specs={"default": spec.replace(inv_freq=inv_freq)})


def _rotates(text: Config) -> bool:
    written = text.string("position_embedding_type", default="rope")
    if written not in ("rope", "absolute"):
        text.refuse("position_embedding_type", "must be 'rope', or 'absolute' for no rotary.")
    return written != "absolute"


gte = TextModel(
    hidden_size=768,
    heads=12,
    layers=12,
    max_position=8192,
    base=160_000.0,
    finish=_own_ntk,
    attention=Attention(),
)
original = replace(gte, head_dim="derived", max_position=2048, base=10_000.0, rotates=_rotates)

NAMES = [
    Names(
        gte,
        "gte GteForMaskedLM GteForSequenceClassification GteForTokenClassification GteModel",
        verified="run",
    ),
    Names(
        original,
        "new NewModel NewForMaskedLM NewForSequenceClassification NewForTokenClassification",
        "NewForQuestionAnswering NewForMultipleChoice",
    ),
    Names(original, "GteNewModel GteNewForSequenceClassification", verified="run"),
]
