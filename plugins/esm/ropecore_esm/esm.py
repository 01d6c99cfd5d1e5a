"""ESM, which rotates only if `position_embedding_type` is "rotary"."""

from ropecore import Attention, Config, Names, TextModel


def _rotates(config: Config) -> bool:
    written = config.string("position_embedding_type", default="absolute")
    if written not in ("rotary", "absolute", "relative_key", "relative_key_query"):
        config.refuse("position_embedding_type", "must be 'rotary', or 'absolute' for no rotary.")
    return written == "rotary"


esm = TextModel(
    hidden_size=768,
    heads=12,
    layers=12,
    max_position=1026,
    head_dim="derived",
    reads_block=False,
    rotates=_rotates,
    attention=Attention(),
)

NAMES = Names(
    esm,
    "esm EsmForMaskedLM EsmForSequenceClassification EsmForTokenClassification EsmModel",
    verified="run",
)
