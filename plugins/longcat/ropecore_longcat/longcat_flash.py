"""LongCat-Flash. Layer indices count attentions, two in each block."""

from ropecore import Config, LatentModel, Names, layer_count


class TwoAttentionsPerBlock(LatentModel):
    def text(self, config: Config) -> Config:
        """`num_layers` counts blocks, and `num_hidden_layers` their attentions."""
        text = super().text(config)
        if text.get("num_hidden_layers") is None:
            text = text.with_values(num_hidden_layers=2 * (layer_count(text) or 0))
        return text.with_values(num_layers=None)


longcat_flash = TwoAttentionsPerBlock(
    layers=28,
    max_position=131072,
    defaults={"rope_theta": 10_000_000.0},
    type_aliases={"deepseek_yarn": "yarn"},
    attention="the latent is multiplied by sqrt(hidden_size / kv_lora_rank) after its norm. "
    "Multiply that norm's weight by it, and the softmax scale by sqrt(hidden_size / q_lora_rank).",
)

NAMES = [
    Names(longcat_flash, "longcat_flash LongcatFlashModel LongcatFlashForCausalLM", verified="run"),
    Names(longcat_flash, "LongcatFlashNgramForCausalLM", verified="run"),
]
