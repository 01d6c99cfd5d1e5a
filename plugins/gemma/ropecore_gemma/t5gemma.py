"""T5Gemma. The layers are the decoder's, and the encoder has the spec "encoder"."""

from ropecore import Attention, Names, TextModel, Wrapper

from .gemma2 import by_scalar

t5_gemma_module = TextModel(
    hidden_size=2304,
    heads=8,
    layers=26,
    max_position=8192,
    head_dim=256,
    attention=Attention(scale=by_scalar),
)
t5gemma = Wrapper(
    language_model="t5_gemma_module",
    keys=["decoder"],
    fixed=True,
    others={"encoder": Wrapper(language_model="t5_gemma_module", keys=["encoder"], fixed=True)},
)
t5gemma_encoder = Wrapper(language_model="t5_gemma_module", keys=["encoder"], fixed=True)

NAMES = [
    Names(t5_gemma_module, "t5_gemma_module", verified="run"),
    Names(
        t5gemma,
        "t5gemma T5GemmaForConditionalGeneration T5GemmaForSequenceClassification",
        "T5GemmaForTokenClassification T5GemmaModel",
        verified="run",
    ),
    Names(t5gemma_encoder, "T5GemmaEncoderModel", verified="run"),
]
