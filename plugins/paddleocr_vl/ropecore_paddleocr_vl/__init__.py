"""PaddleOCR-VL. Each image or video is one grid."""

from ropecore import Attention, GridModel, Names, TextModel, chunked_axes

MODEL = GridModel(
    text=TextModel(
        hidden_size=1024,
        heads=16,
        layers=18,
        max_position=131072,
        head_dim=128,
        base=5e5,
        axes=chunked_axes,
        sections=[16, 24, 24],
        attention=Attention(),
    ),
    image_token_id=100295,
    video_token_id=100296,
)
rope_config, mrope_input_positions = MODEL.rope_config, MODEL.mrope_input_positions

NAMES = Names(
    __name__,
    "paddleocr_vl paddleocr_vl_text PaddleOCRTextModel PaddleOCRVLModel",
    "PaddleOCRVLForConditionalGeneration",
    verified="run",
)
