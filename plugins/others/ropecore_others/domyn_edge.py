"""Domyn Edge. `position_layers` says "rope" or "nope" for each layer."""

from dataclasses import replace

from ropecore import (
    Attention,
    AttentionSpec,
    Config,
    Names,
    RopeLayout,
    RotarySpec,
    TextModel,
    hookimpl,
    text_config,
    with_attention,
)

KEY = "position_layers"
MODEL = TextModel(base="required", fraction=1.0)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = text_config(config)
    # A function, because `per_layer_config` may give the layers their head size.
    specs = {"rope": lambda layer, name: MODEL.spec(layer), "nope": None}
    layout = RopeLayout.per_layer(text, text.strings(KEY), specs, KEY)
    rotation = layout.specs.get("rope")
    return with_attention(text, layout, lambda text, layer: _step(text, rotation))


def _step(text: Config, rotation: RotarySpec | None) -> AttentionSpec:
    """Both sides have a norm, but only that of k has a weight."""
    step = Attention(norm="rms", eps=None).spec(text, rotation)
    return replace(step, shapes={"k_weight": step.shapes["k_weight"]})


NAMES = Names(__name__, "DomynEdgeForCausalLM", verified="run")
