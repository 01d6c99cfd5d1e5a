"""Jet-Nemotron. Its "jet" layers have linear attention, and no rotary."""

from ropecore import Attention, Config, Names, RopeLayout, TextModel, hookimpl, with_attention

MODEL = TextModel(head_dim="derived", base="required")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    text = MODEL.text(config)
    text.ignore("efficient_attention_config")  # Its head sizes are the linear layers'.
    spec = MODEL.spec(text)
    specs = {"attn": spec, "swa": spec, "jet": None}
    layout = RopeLayout.per_layer(text, text.strings("layer_types"), specs)
    return with_attention(text, layout, {"attn": Attention(), "swa": Attention(), "jet": None})


NAMES = Names(__name__, "jet_nemotron JetNemotronForCausalLM", verified="run")
