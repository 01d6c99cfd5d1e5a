"""DeepSeek-OCR 2's vision encoder, which is a language model over the patches and then the queries.

`text_length` counts both. The SAM stage before it does not rotate.
"""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    TextModel,
    hookimpl,
    layer_count,
    with_attention,
)

encoder = TextModel(hidden_size=4096, heads=32, layers=32, max_position=32768)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if "." in config.architecture:
        config = config.section("vision_config")
    if config.architecture != "deepseek_ocr2_encoder":
        config = config.section("encoder_config")
    text = encoder.text(config)
    layout = RopeLayout.uniform(encoder.spec(text, encoder.block(text)), layer_count(text))
    return with_attention(text, layout, Attention())


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=1)
    builder.run("image", inputs.integer("text_length"), step=1)
    return builder.build()


NAMES = Names(
    __name__,
    "deepseek_ocr2.vision DeepseekOcr2ForConditionalGeneration.vision",
    "DeepseekOcr2Model.vision deepseek_ocr2_vision deepseek_ocr2_encoder",
    verified="run",
)
