"""Molmo 3's grounding head, as the spec "grounding". The ViT itself does not rotate.

`text_length` counts the high-resolution pooled patches of the prompt, which are the head's keys.
A query takes the position of the patch that was last pointed at.
"""

from ropecore import (
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    hookimpl,
    rope_block,
    rotary_spec,
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.section("rope_parameters").ignore("patch_position")  # An embedding, which is added.
    config = config.with_defaults(rope_parameters={"grounding": {"rope_theta": 5e4}})
    widths = config.integers("point_query_dims", default=(512, 512, 32), minimum=1, count=3)
    block = rope_block(config, "grounding", base_keys=[])  # The head reads no outer rope_theta.
    spec = rotary_spec(config, block, head_dim=widths[0], partial=False)
    # The head scores patches as logits, and takes no softmax over values.
    return RopeLayout({"grounding": spec}, attention={"grounding": None})


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=1)
    builder.run("image", inputs.integer("text_length"), step=1)
    return builder.build()


NAMES = Names(
    __name__,
    "molmo3.vision Molmo3ForConditionalGeneration.vision Molmo3Model.vision",
    verified="run",
)
