"""The MTP head of Qwen4's experimental model: indexed layers, at its target's positions.

It has one axis if its config has neither sections nor a vision tower.
"""

from dataclasses import replace

from ropecore import Config, Names, RopeLayout, text_config

from . import INDEXED, qwen4_exp, qwen4_exp_text_only


class Head:
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("model_type")  # It is the target's.
        text = text_config(config)
        has_vision = text is not config or config.get("vision_config") is not None
        model = qwen4_exp_text_only
        if not (has_vision or "mrope_section" in model.block(text)):
            model = replace(model, axes=None)
        count = text.integer("mtp_num_hidden_layers", default=1, minimum=0, maximum=64) or 1
        head = text.with_values(num_hidden_layers=count, layer_types=[INDEXED] * count)
        return model.rope_config(head)


mtp = replace(qwen4_exp, text=Head())

NAMES = Names(mtp, "Qwen4ExpMTP Qwen4ExpForCausalLMMTP", verified="run")
