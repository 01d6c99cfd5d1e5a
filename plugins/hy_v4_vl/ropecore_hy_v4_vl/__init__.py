"""HY-V4-VL. Each frame is placed like an image, and a newline token ends each of its rows."""

from dataclasses import replace

from ropecore import Config, GridModel, Names, RopeLayout, TextModel, interleaved_axes


def _latent_head(text: Config) -> Config:
    return text.with_values(head_dim=text.integer("qk_rope_head_dim", default=64))


def _with_indexer(text: Config, layout: RopeLayout) -> RopeLayout:
    """The indexer rotates the end of its heads by the same angles."""
    spec, width = layout.specs["default"], text.integer("head_dim")
    index_width = text.integer("index_head_dim", default=128)
    if index_width < width:
        raise text.error(
            "index_head_dim", f"is {index_width}; it must hold the {width} rotated channels."
        )
    indexer = spec and spec.replace(
        head_dim=index_width, offset=index_width - width, softmax_factor=1.0
    )
    return replace(layout, specs={"default": spec, "indexer": indexer})


MODEL = GridModel(
    text=TextModel(
        layers=78,
        max_position=262144,
        pairing="adjacent",
        mscale_in_softmax=True,
        axes=interleaved_axes,
        sections=[12, 10, 10],
        prepare=_latent_head,
        finish=_with_indexer,
    ),
    image_token_id=120120,
    video_token_id=120124,
    per_frame=True,
    extra_columns=1,
)
rope_config, mrope_input_positions = MODEL.rope_config, MODEL.mrope_input_positions

NAMES = Names(
    __name__,
    "hy_v4_vl hy_v4_vl_text HYV4VLTextModel HYV4VLModel HYV4VLForConditionalGeneration",
    verified="run",
)
