"""Which layers have no rotary."""

from ropecore import Config, RopeLayout, layer_count


def with_nope_layers(text: Config, layout: RopeLayout) -> RopeLayout:
    """Despite its name, `no_rope_layers` holds 1 for each layer that does rotate."""
    rotates = text.integers("no_rope_layers", default=None, maximum=1)
    text.ignore("no_rope_layer_interval")  # transformers saves it beside the list, which wins.
    if not rotates:
        interval = text.integer("no_rope_layer_interval", default=4)
        rotates = tuple((i + 1) % interval for i in range(layer_count(text) or 0))
    layers = ["default" if flag else None for flag in rotates]
    return RopeLayout.per_layer(text, layers, layout.specs, "no_rope_layers")
