"""Cohere ASR 2. The layers are the decoder's."""

from ropecore import Attention, Names, TextModel, Wrapper

cohere_asr_v2_decoder = TextModel(
    hidden_size=1024,
    heads=8,
    layers=8,
    max_position=4096,
    head_dim=128,
    fraction=1.0,
    attention=Attention(norm="rms", eps=2.44140625e-10),
)
cohere_asr_v2 = Wrapper(language_model="cohere_asr_v2_decoder", keys=["decoder_config"], fixed=True)

NAMES = [
    Names(cohere_asr_v2_decoder, "cohere_asr_v2_decoder", verified="run"),
    Names(
        cohere_asr_v2,
        "cohere_asr_v2 CohereAsrV2ForConditionalGeneration CohereAsrV2Model",
        verified="run",
    ),
]
