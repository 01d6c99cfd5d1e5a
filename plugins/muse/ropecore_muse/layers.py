"""Muse marks a layer that has no rotary by a base of 0."""

from ropecore import Config, RopeLayout, layer_count

KEY = "layer_rope_theta"


def with_nope_layers(text: Config, layout: RopeLayout) -> RopeLayout:
    """By default every fourth layer has no rotary, counted back from the last."""
    spec = layout.specs["default"]
    base = spec.scaling.base if spec and spec.scaling else 0.0
    count = layer_count(text) or 0
    bases = text.numbers(KEY, default=None, positive=False) or [
        base if (count - 1 - i) % 4 else 0 for i in range(count)
    ]
    # The list repeats the file's base, which an argument of `load` may have replaced.
    written = text.section("rope_parameters").get("rope_theta") or text.get("rope_theta")
    if others := [each for each in bases if each not in (0, base, written)]:
        used = f"the model's code only tests it for 0, and uses rope_theta, {base:g}"
        text.refuse(KEY, f"holds {min(others):g}, but {used}. Make them agree.")
    layers = ["default" if layer_base else None for layer_base in bases]
    return RopeLayout.per_layer(text, layers, layout.specs, KEY)
