"""Dia. The layers are the decoder's, and the encoder has the spec "encoder"."""

from ropecore import Attention, Names, TextModel, Wrapper

dia_decoder = TextModel(
    hidden_size=2048,
    heads=16,
    layers=18,
    max_position=3072,
    head_dim=128,
    attention=Attention(scale=1),
)
dia_encoder = TextModel(
    hidden_size=1024,
    heads=16,
    layers=12,
    max_position=1024,
    head_dim=128,
    attention=Attention(scale=1),
)
dia = Wrapper(
    language_model="dia_decoder",
    keys=["decoder_config"],
    fixed=True,
    others={"encoder": Wrapper(language_model="dia_encoder", keys=["encoder_config"], fixed=True)},
)

NAMES = [
    Names(dia_decoder, "dia_decoder", verified="run"),
    Names(dia_encoder, "dia_encoder", verified="run"),
    Names(dia, "dia DiaForConditionalGeneration DiaModel", verified="run"),
]
