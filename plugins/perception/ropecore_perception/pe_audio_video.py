"""Perception Encoder for audio and video. The layers are its text encoder's."""

from ropecore import Names, Wrapper

pe_audio_video = Wrapper(
    language_model="modernbert",
    defaults={"hidden_size": 1024, "num_attention_heads": 16, "num_hidden_layers": 22},
)

NAMES = Names(pe_audio_video, "pe_audio_video PeAudioVideoModel", verified="run")
