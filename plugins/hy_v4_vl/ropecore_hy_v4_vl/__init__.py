"""HY-V4-VL."""

from ropecore import (
    Config,
    GridRule,
    Names,
    Positions,
    Prompt,
    RopeLayout,
    grid_positions,
    hookimpl,
    interleaved_axes,
    layer_count,
    rotary_spec,
    text_config,
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """MLA with adjacent pairs. The indexer turns the end of its heads by the same angles."""
    text = text_config(config).with_defaults(
        num_hidden_layers=78, max_position_embeddings=262144, mrope_section=[12, 10, 10]
    )
    width = text.integer("qk_rope_head_dim", default=64)
    spec = rotary_spec(
        text,
        pairing="adjacent",
        head_dim=width,
        partial=False,
        axes=interleaved_axes,
        mscale_in_softmax=True,
    )
    index_width = text.integer("index_head_dim", default=128)
    if index_width < width:
        raise text.error(
            "index_head_dim", f"is {index_width}; it must hold the {width} rotated channels."
        )
    indexer = spec.replace(head_dim=index_width, offset=index_width - width, softmax_factor=1.0)
    layers = ["default"] * (layer_count(text) or 0)
    return RopeLayout({"default": spec, "indexer": indexer}, layers)


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """Each frame is placed like an image, and a newline token ends each of its rows."""
    merge = config.section("vision_config").integer("spatial_merge_size", default=2)
    rules = {
        "image": GridRule("image_grid_thw", merge, extra_columns=1),
        "video": GridRule("video_grid_thw", merge, per_frame=True, extra_columns=1),
    }
    image = config.integer("image_token_id", default=120120, minimum=0)
    video = config.integer("video_token_id", default=120124, minimum=0)
    return grid_positions(prompt, prompt.media({"image": image, "video": video}), rules)


NAMES = Names(
    __name__,
    "hy_v4_vl hy_v4_vl_text HYV4VLTextModel HYV4VLModel HYV4VLForConditionalGeneration",
    verified="run",
)
