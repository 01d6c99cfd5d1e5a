"""CSM. The layers are the backbone's. For the depth decoder, load `depth_decoder_config`."""

from ropecore import Attention, Config, Names, TextModel


def _backbone(config: Config) -> Config:
    config.ignore("depth_decoder_config")  # Its scaling differs in the released model.
    return config


csm = TextModel(
    hidden_size=2048,
    heads=32,
    layers=16,
    max_position=2048,
    base=500_000.0,
    prepare=_backbone,
    attention=Attention(),
)
csm_depth_decoder_model = TextModel(
    hidden_size=1024, heads=8, layers=4, max_position=33, base=500_000.0, attention=Attention()
)

NAMES = [
    Names(csm, "csm CsmBackboneModel CsmForConditionalGeneration", verified="run"),
    Names(
        csm_depth_decoder_model,
        "csm_depth_decoder_model CsmDepthDecoderForCausalLM CsmDepthDecoderModel",
        verified="run",
    ),
]
