"""The encoders that count their tokens on one axis. Each one's forward pass numbers them from 0."""

from dataclasses import dataclass, field

import torch
from support.steps import stated
from support.towers.tracing import host_config, modeling


@dataclass(frozen=True)
class Sequence:
    """Stands in for a `Tower`, and runs only the model's rotary module and its rotation."""

    name: str
    example: dict
    network: str
    section: str
    layer_type: str | None = None
    """For a head that has a rope block of its own, and no layers."""
    named: dict = field(default_factory=dict)
    also: dict = field(default_factory=dict)
    wide = 5

    def config(self, data):
        return host_config(data, self.section)

    def build(self, config):
        folder, name = self.network.split(".")
        return getattr(modeling(folder), name)(config, **self._layer_type)

    def inputs(self, config, grids):
        return {"text_length": sum(map(sum, grids))}

    def trace(self, rotary, inputs):
        module = modeling(self.network.partition(".")[0])
        count = inputs["text_length"]
        cos, sin = rotary(torch.zeros(1), torch.arange(count)[None], **self._layer_type)

        def rotate(q):
            q = q[:, :, None].expand(-1, -1, count, -1)
            if self.layer_type:
                return module.apply_rotary_pos_emb_vision(q, cos, sin)[0].transpose(0, 1)
            return module.apply_rotary_pos_emb(q, q, cos, sin)[0][0].transpose(0, 1)

        layers = 1 if self.layer_type else rotary.config.num_hidden_layers
        return [(rotate, cos.shape[-1])] * layers

    def attentions(self, rotary):
        if self.layer_type:
            return [None]
        folder, name = self.network.split(".")
        kind = getattr(modeling(folder), name.replace("RotaryEmbedding", "Attention"))
        with torch.device("meta"):
            return [kind(rotary.config, 0)] * rotary.config.num_hidden_layers

    def step(self, attention, head_dim):
        return stated(attention, head_dim, attention.scaling)

    @property
    def _layer_type(self):
        return {"layer_type": self.layer_type} if self.layer_type else {}


def _sequence(model_type, rotary, section, sizes, **others):
    for key in reversed(section.split(".") if section else ()):
        sizes = {key: sizes}
    example = {"model_type": model_type, **sizes}
    return Sequence(f"{model_type}.vision", example, f"{model_type}.{rotary}", section, **others)


ROPE = {"rope_type": "default", "rope_theta": 500.0}
SIZES = {"hidden_size": 48, "num_attention_heads": 2, "num_hidden_layers": 3, "head_dim": 16}
SIZES |= {"rope_parameters": ROPE}
INNER = {"video_config": SIZES | {"model_type": "pe_video_encoder", "head_dim": 12}}
VIDEO = "pe_video.PeVideoEncoderRotaryEmbedding"
GROUNDING = {"grounding": ROPE, "patch_position": {"rope_type": "default", "rope_theta": 70.0}}

SEQUENCES = [
    _sequence(
        "deepseek_ocr2", "DeepseekOcr2VisionRotaryEmbedding", "vision_config.encoder_config", SIZES
    ),
    _sequence("pe_video", "PeVideoEncoderRotaryEmbedding", "video_config", SIZES),
    _sequence(
        "pe_audio_video",
        "PeAudioVideoEncoderRotaryEmbedding",
        "audio_video_config",
        SIZES | INNER,
        named={"video": Sequence("", {}, VIDEO, "audio_video_config.video_config")},
    ),
    _sequence(
        "molmo3",
        "Molmo3VisionRotaryEmbedding",
        "",
        {"point_query_dims": [24, 16, 8], "rope_parameters": GROUNDING},
        layer_type="grounding",
    ),
]
