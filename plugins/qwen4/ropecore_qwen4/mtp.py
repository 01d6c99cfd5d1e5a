"""The MTP head of Qwen4's experimental model: indexed layers, at its target's positions."""

from dataclasses import replace

from ropecore import Config, Names, RopeLayout, text_config

from . import INDEXED, qwen4_exp


class Head:
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("model_type")  # It is the target's.
        text = text_config(config)
        count = text.integer("mtp_num_hidden_layers", default=1, minimum=0, maximum=64) or 1
        head = text.with_values(num_hidden_layers=count, layer_types=[INDEXED] * count)
        return qwen4_exp.rope_config(head)


mtp = replace(qwen4_exp, text=Head())

NAMES = Names(mtp, "Qwen4ExpMTP Qwen4ExpForCausalLMMTP", verified="run")
