"""Perception Encoder for video. The layers are its text encoder's."""

from ropecore import Names, Wrapper

pe_video = Wrapper(
    language_model="modernbert",
    defaults={"hidden_size": 1024, "num_attention_heads": 16, "num_hidden_layers": 22},
)

NAMES = Names(pe_video, "pe_video PeVideoModel", verified="run")
