"""The axes and positions that Bailing's vision-language models share."""

from dataclasses import replace

import numpy as np

from ropecore import (
    Config,
    GridRule,
    PositionBuilder,
    Positions,
    Prompt,
    RopeLayout,
    RotarySpec,
    grid_blocks,
)

SECTIONS = "mrope_section"
_MODALITIES = ("image", "video")


def with_axes(layout: RopeLayout, config: Config, block: Config) -> RopeLayout:
    """Height and width take turns among the first pairs, and time takes the rest.

    The sections stand at the top of `config`, or in the language model's rope `block`.
    """
    block.ignore("video_rope", "use_video_rope")  # SGLang's marks for this layout
    outer, inner = config.integers(SECTIONS, default=None), block.get(SECTIONS)
    if outer is not None and inner is not None and outer != block.integers(SECTIONS):
        raise config.error(SECTIONS, f"differs from {block.path(SECTIONS)}. Remove one of them.")
    holder = block if outer is None else config
    specs = {name: spec and _on_axes(spec, holder) for name, spec in layout.specs.items()}
    return replace(layout, specs=specs)


def _on_axes(spec: RotarySpec, holder: Config) -> RotarySpec:
    sections, pairs = holder.integers(SECTIONS), len(spec.inv_freq)
    if len(sections) != 3 or sections[1] != sections[2] or sum(sections) != pairs:
        raise holder.error(
            SECTIONS,
            f"must share the {pairs} rotated pairs among time, height and width, with as many "
            "for height as for width.",
        )
    return spec.replace(axes=(1, 2) * sections[1] + (0,) * sections[0], num_axes=3)


def centred_positions(config: Config, prompt: Prompt, image: int, video: int) -> Positions:
    """A frame takes one step of time. Within a video, frames that touch are two steps apart."""
    merge = config.section("vision_config").integer("spatial_merge_size", default=2)
    rules = {name: GridRule(f"{name}_grid_thw", merge, per_frame=True) for name in _MODALITIES}
    waiting = {name: prompt.grids(rule.key, item=name) for name, rule in rules.items()}
    media = prompt.media({"image": image, "video": video})
    builder = PositionBuilder(prompt)
    last_frame = None
    for modality, start, _, height, width in grid_blocks(prompt, media, rules):
        item = modality, len(waiting[modality])
        time = builder.text_until(start) + (last_frame == (item, start))
        centre = np.array([[0], [(height - 1) // 2], [(width - 1) // 2]])
        offsets = np.indices((1, height, width)).reshape(3, -1) - centre
        builder.place(modality, start, time + offsets, next_position=time + 1)
        last_frame = item, start + height * width
    return builder.build()
