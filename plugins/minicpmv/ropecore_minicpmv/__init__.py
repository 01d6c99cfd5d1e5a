"""MiniCPM-V 4.7."""

from ropecore import (
    Config,
    Names,
    PositionBuilder,
    Positions,
    Prompt,
    RopeLayout,
    hookimpl,
    nested_layout,
    text_config,
)

from .canvas import draw
from .frames import read_frames


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """The language model, a Qwen3.5 unless the config names another, decides the rotation."""
    if "canvas" in str(config.get("mrope_mode")).lower():  # vLLM's switch for what we always do.
        config.ignore("mrope_mode")
    if config.get("text_config") is None:  # Its keys never stand flat, so outer ones are unread.
        config = config.with_values(text_config={})
    text = text_config(config, "text_config")
    layout = nested_layout(text, default_model_type="qwen3_5_text")
    if any(spec.num_axes != 3 for spec in layout.specs.values() if spec):
        raise text.error("model_type", "must name a model with three position axes.")
    return layout


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    """Each image or video frame is a canvas at one time. Text goes on past its far corner."""
    builder = PositionBuilder(prompt)
    for frame in read_frames(config, prompt):
        origin = builder.text_until(frame.start)
        columns, extent = draw(frame, origin)
        builder.place(frame.thumbnail.modality, frame.start, columns, origin + extent + 1)
    return builder.build()


NAMES = Names(
    __name__, "minicpmv4_7 MiniCPMV4_7Model MiniCPMV4_7ForConditionalGeneration", verified="run"
)
