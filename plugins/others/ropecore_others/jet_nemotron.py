"""Jet-Nemotron. Its "jet" layers have linear attention, and no rotary."""

from ropecore import Config, Names, RopeLayout, TextModel, hookimpl

MODEL = TextModel(head_dim="derived")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = MODEL.text(config)
    text.ignore("efficient_attention_config")  # Its head sizes are the linear layers'.
    spec = MODEL.spec(text)
    specs = {"attn": spec, "swa": spec, "jet": None}
    return RopeLayout.per_layer(text, text.strings("layer_types"), specs)


NAMES = Names(__name__, "jet_nemotron JetNemotronForCausalLM", verified="run")
