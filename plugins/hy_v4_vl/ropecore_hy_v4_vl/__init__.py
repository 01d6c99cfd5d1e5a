"""HY-V4-VL. Each frame is placed like an image, and a newline token ends each of its rows."""

from ropecore import (
    Attention,
    Config,
    GridModel,
    Indexer,
    Names,
    RopeLayout,
    TextModel,
    interleaved_axes,
)


def _latent_head(text: Config) -> Config:
    return text.with_values(head_dim=text.integer("qk_rope_head_dim", default=64))


def _with_indexer(text: Config, layout: RopeLayout) -> RopeLayout:
    """The indexer rotates the end of its heads by the same angles."""
    step = Attention(norm="layer", only="k", bias=True, eps=1e-5)
    indexer = Indexer(pairing="adjacent", rotates_last=True, attention=step)
    return indexer.add(text, layout, spec) if (spec := layout.specs["default"]) else layout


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
        attention=Attention(v_norm=True, eps=1e-5, nope_head_dim=192),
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
