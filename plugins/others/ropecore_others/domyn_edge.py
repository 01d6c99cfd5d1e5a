"""Domyn Edge. `position_layers` says "rope" or "nope" for each layer."""

from ropecore import Config, Names, RopeLayout, hookimpl, rotary_spec, text_config

KEY = "position_layers"


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    # A function, because `per_layer_config` may give the layers their head size.
    specs = {"rope": lambda layer, name: rotary_spec(layer), "nope": None}
    return RopeLayout.per_layer(text, text.strings(KEY), specs, KEY)


NAMES = Names(__name__, "DomynEdgeForCausalLM", verified="run")
