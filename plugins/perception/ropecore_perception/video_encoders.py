"""Perception Encoder's video and audio-video encoders: one axis, in adjacent pairs.

`text_length` counts the class token and the frames. The audio-video model has its video encoder as
the spec "video". The timm model that embeds each frame is not served.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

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

encoder = TextModel(
    hidden_size=1792,
    heads=14,
    layers=6,
    max_position=10_000,
    head_dim=128,
    base=2e4,
    pairing="adjacent",
)


@dataclass(frozen=True, eq=False)
class Encoder:
    key: str
    """Its section of the whole model's config."""
    inner: Mapping[str, str] = field(default_factory=dict)
    """The sections of the encoders inside it, by the name of their spec."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        own = config.section(self.key) if "." in config.architecture else config
        sections = {"default": own} | {name: own.section(key) for name, key in self.inner.items()}
        texts = {name: encoder.text(section) for name, section in sections.items()}
        specs = {name: encoder.spec(text, encoder.block(text)) for name, text in texts.items()}
        layout = RopeLayout(specs, ["default"] * (layer_count(texts["default"]) or 1))
        for name, text in texts.items():
            layout = with_attention(text, layout, {name: Attention(norm="rms", eps=1e-5)})
        return layout

    @hookimpl
    def axial_input_positions(self, inputs: AxialInputs) -> Positions:
        builder = AxialBuilder(inputs, axes=1)
        builder.run("video", inputs.integer("text_length"), step=1)
        return builder.build()


video = Encoder("video_config")
audio_video = Encoder("audio_video_config", {"video": "video_config"})

NAMES = [
    Names(
        video, "pe_video.vision PeVideoModel.vision pe_video_encoder PeVideoEncoder", verified="run"
    ),
    Names(
        audio_video,
        "pe_audio_video.vision PeAudioVideoModel.vision pe_audio_video_encoder",
        "PeAudioVideoEncoder",
        verified="run",
    ),
]
