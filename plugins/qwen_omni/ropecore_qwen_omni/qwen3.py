"""Qwen3-Omni: interleaved sections, and fractional positions."""

from dataclasses import replace
from functools import partial

import numpy as np

from ropecore import (
    Attention,
    Config,
    PositionBuilder,
    Positions,
    Prompt,
    RopeLayout,
    TextModel,
    hookimpl,
    interleaved_axes,
)

from .items import PLACEHOLDERS, Encoders, ItemReader
from .stages import talker_section, talker_text, thinker_section, thinker_text

THINKER = TextModel(
    hidden_size=2048,
    heads=28,
    layers=28,
    max_position=32768,
    base=1e6,
    axes=interleaved_axes,
    sections=[24, 20, 20],
    attention=Attention(norm="rms"),
)
TALKER = replace(THINKER, hidden_size=1024, heads=16, layers=20, base=1e4)
CODE_PREDICTOR = TextModel(
    hidden_size=1024,
    heads=16,
    layers=5,
    max_position=32768,
    head_dim=128,
    attention=Attention(norm="rms"),
)


class Qwen3Thinker:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        return THINKER.rope_config(thinker_text(config))

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        thinker = thinker_section(config)
        return _positions(prompt, config, thinker, thinker.section("vision_config"))


class Qwen3Talker:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        return TALKER.rope_config(talker_text(config))

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        talker = talker_section(config)
        return _positions(prompt, config, talker, talker)


class Qwen3CodePredictor:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The talker's code predictor has one axis."""
        text = talker_text(config, "code_predictor_config")
        # In a talker's config that lacks this section, text_config is another model's.
        return CODE_PREDICTOR.rope_config(text.with_values(text_config=None))


def _positions(prompt: Prompt, config: Config, stage: Config, vision: Config) -> Positions:
    """Each item counts from the cursor, and text goes on past the item's last token."""
    audio = thinker_section(config).section("audio_config")
    encoders = Encoders(
        placeholders={
            name: stage.integer(f"{name}_token_id", default=id_, minimum=0)
            for name, id_ in PLACEHOLDERS.items()
        },
        merge=vision.integer("spatial_merge_size", default=2),
        rate=stage.number("position_id_per_seconds", default=25),
        audio_tokens=partial(_audio_tokens, 2 * audio.integer("n_window", default=50)),
        dtype=np.float32,
    )
    items = list(ItemReader(prompt, encoders))
    builder = PositionBuilder(prompt, dtype=np.float32)
    done = 0

    def round_at(token: int) -> np.float32:
        # The model's cursor is a float32, rounded at each marker. Its fraction depends on that.
        cursor = np.float32(builder.text_until(token))
        builder.cursor = float(cursor)
        return cursor

    for item, limit in zip(items, [*(item.start for item in items), len(prompt)][1:], strict=True):
        markers = 2 if item.has_sound else 1
        round_at(max(item.start - markers, done))
        columns = item.offsets + round_at(item.start)
        builder.place(item.modality, item.start, columns, float(columns[:, -1].max()) + 1)
        done = min(item.stop + markers, limit)
        for token in range(item.stop, done + 1):
            round_at(token)
    return builder.build()


def _audio_tokens(window: int, frames: int) -> int:
    """A full window gives 13 tokens, and what is left gives one for every 8 frames begun."""
    return frames // window * 13 + (frames % window + 7) // 8
