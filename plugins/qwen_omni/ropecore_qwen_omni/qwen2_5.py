"""Qwen2.5-Omni: chunked sections, and whole positions."""

import numpy as np

from ropecore import (
    Attention,
    Config,
    PositionBuilder,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    TextModel,
    chunked_axes,
    hookimpl,
)

from .items import PLACEHOLDERS, Encoders, Item, ItemReader
from .stages import talker_section, talker_text, thinker_section, thinker_text

TEXT = TextModel(
    hidden_size=3584,
    heads=28,
    layers=28,
    max_position=32768,
    base=1e6,
    axes=chunked_axes,
    sections=[16, 24, 24],
    attention=Attention(),
)


class Qwen25Thinker:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        return TEXT.rope_config(thinker_text(config))

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        thinker = thinker_section(config)
        return _positions(prompt, thinker, thinker.section("vision_config"))


class Qwen25Talker:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        return TEXT.rope_config(talker_text(config).with_defaults(head_dim=128))

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        talker = talker_section(config)
        return _positions(prompt, talker, talker)


def _positions(prompt: Prompt, stage: Config, vision: Config) -> Positions:
    """Each item counts from the cursor, and text goes on past the item's last token.

    That token is not the item's largest where a video's sound comes last but ends first.
    """
    encoders = Encoders(
        placeholders={
            name: stage.integer(f"{name}_token_index", f"{name}_token_id", default=id_, minimum=0)
            for name, id_ in PLACEHOLDERS.items()
        },
        merge=vision.integer("spatial_merge_size", default=2),
        rate=stage.number("position_id_per_seconds", default=25),
        audio_tokens=lambda frames: (frames + 1) // 4,
        dtype=np.int64,
    )
    opener = stage.integer("audio_start_token_id", default=151647, minimum=0)
    closer = stage.integer("audio_end_token_id", default=151648, minimum=0)
    builder = PositionBuilder(prompt)
    reader = ItemReader(prompt, encoders)
    free = 0  # the first token that belongs to no earlier item
    for item in reader:
        if item.start - item.has_sound < free:
            raise PromptError(
                f"The {item.modality} at token {item.start} leaves no room for the audio marker "
                "of a video with sound. Is a marker missing, or typed as media?"
            )
        free = item.stop + item.has_sound
        if item.modality == "video":
            _check_markers(prompt, item, reader.grids["video"].taken - 1, opener, closer)
        # Around a video with sound, the vision marker and the audio marker share a position.
        if item.has_sound:
            builder.cursor = builder.text_until(item.start - 1) - 1
        columns = item.offsets + builder.text_until(item.start)
        builder.place(item.modality, item.start, columns, int(columns[:, -1].max()) + 1)
        if item.has_sound:
            builder.cursor = builder.text_until(item.stop + 1) - 1
    return builder.build()


def _check_markers(prompt: Prompt, video: Item, index: int, opener: int, closer: int) -> None:
    opened = video.start > 1 and prompt.token_ids[video.start - 1] == opener
    closed = video.stop < len(prompt) and prompt.token_ids[video.stop] == closer
    if video.has_sound and not (opened and closed):
        problem = (
            f"has sound, so it needs the vision and audio start markers before it (the second is "
            f"{opener}) and the audio end marker, {closer}, after it"
        )
    elif opened and not video.has_sound:
        problem = f"follows the audio start marker, {opener}, but has no audio tokens"
    else:
        return
    raise PromptError(
        f"video {index}, starting at token {video.start}, {problem}. Was the prompt truncated "
        "after the processor ran?"
    )
