"""Muse Spark."""

from ropecore import Attention, Names, TextModel

from .layers import with_nope_layers

muse_spark = TextModel(
    hidden_size=8192,
    heads=128,
    layers=62,
    max_position=1048576,
    head_dim=64,
    scaling={"rope_theta": 500_000.0},
    finish=with_nope_layers,
    attention=Attention(
        norm="rms", eps=1e-5, weights=None, multiplier=("qk_scale_factor", 5.4730064863875)
    ),
)

NAMES = Names(
    muse_spark,
    "muse_spark muse_spark_text MuseSparkTextModel MuseSparkModel",
    "MuseSparkForConditionalGeneration",
    verified="run",
)
