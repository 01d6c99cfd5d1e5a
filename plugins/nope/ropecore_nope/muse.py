"""Muse Glimmer and Muse Spark, which mark a layer without a rotation by a base of 0."""

from typing import Any

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, rotary_spec, text_config

from . import sizes

KEY = "layer_rope_theta"


class Muse:
    def __init__(self, defaults: dict[str, Any]) -> None:
        self.defaults = defaults

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """By default every fourth layer has no rotation, counted back from the last."""
        text = text_config(config).with_defaults(**self.defaults)
        spec = rotary_spec(text, partial=False)
        base = spec.scaling.base if spec.scaling else 0.0
        count = layer_count(text) or 0
        bases = text.numbers(KEY, default=None, positive=False) or [
            base if (count - 1 - i) % 4 else 0 for i in range(count)
        ]
        if others := set(bases) - {0, base}:
            used = f"the model's code only tests it for 0, so rope_theta, {base:g}, was used"
            text.warn(KEY, f"holds {min(others):g}, but {used}.")
        layers = ["default" if layer_base else None for layer_base in bases]
        return RopeLayout.per_layer(text, layers, {"default": spec}, KEY)


muse_glimmer = Muse(sizes(6656, 32, 52, 131072, head_dim=128))
muse_spark = Muse(
    sizes(8192, 128, 62, 1048576, head_dim=64, rope_parameters={"rope_theta": 500_000.0})
)


NAMES = [
    Names(
        muse_glimmer,
        "muse_glimmer muse_glimmer_text MuseGlimmerTextModel MuseGlimmerModel",
        "MuseGlimmerForConditionalGeneration",
        verified="run",
    ),
    Names(
        muse_spark,
        "muse_spark muse_spark_text MuseSparkTextModel MuseSparkModel",
        "MuseSparkForConditionalGeneration",
        verified="run",
    ),
]
