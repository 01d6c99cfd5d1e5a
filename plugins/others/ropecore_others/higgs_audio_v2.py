"""Higgs Audio 2."""

from ropecore import Attention, Names, TextModel

SCALING = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 0.125,
    "high_freq_factor": 0.5,
    "original_max_position_embeddings": 1024,
    "rope_theta": 500_000.0,
}

higgs_audio_v2 = TextModel(
    hidden_size=3072,
    heads=24,
    layers=28,
    max_position=2048,
    head_dim=128,
    scaling=SCALING,
    attention=Attention(),
)

NAMES = Names(
    higgs_audio_v2,
    "higgs_audio_v2 HiggsAudioV2ForConditionalGeneration HiggsAudioV2Model",
    verified="run",
)
