"""The MTP head of Qwen3.5 and Intern-S2: layers with full attention, at its target's positions.

It has one axis if its config has neither sections nor a vision tower.
"""

from dataclasses import replace

from ropecore import Config, Names, RopeLayout, text_config

from . import qwen3_5, qwen3_5_text_only


class Head:
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("model_type")  # It is the target's.
        text = text_config(config)
        has_vision = text is not config or config.get("vision_config") is not None
        model = qwen3_5_text_only
        if not (has_vision or "mrope_section" in model.block(text)):
            model = replace(model, axes=None)
        count = text.integer("mtp_num_hidden_layers", default=1, minimum=0, maximum=64) or 1
        text = text.with_values(num_hidden_layers=count, layer_types=["full_attention"] * count)
        return model.rope_config(text)


mtp = replace(qwen3_5, text=Head())

NAMES = Names(
    mtp, "Qwen3_5MTP Qwen3_5MoeMTP Qwen3_5ForCausalLMMTP InternS2MobiusMTP", verified="run"
)
