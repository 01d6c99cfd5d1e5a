"""Qwen1.5, Qwen2 and Qwen2.5, dense and MoE."""

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, rotary_spec, text_config


class Qwen2:
    def __init__(self, **defaults: int) -> None:
        self.defaults = {"max_position_embeddings": 32768, **defaults}

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The whole head rotates, and each channel is paired with one in the other half."""
        config = text_config(config).with_defaults(**self.defaults)
        return RopeLayout.uniform(rotary_spec(config, partial=False), layer_count(config))


qwen2 = Qwen2(hidden_size=4096, num_attention_heads=32, num_hidden_layers=32)
qwen2_moe = Qwen2(hidden_size=2048, num_attention_heads=16, num_hidden_layers=24)


NAMES = [
    Names(
        qwen2,
        "qwen2 Qwen2Model Qwen2ForCausalLM Qwen2ForSequenceClassification",
        "Qwen2ForTokenClassification Qwen2ForQuestionAnswering Qwen2ForRewardModel",
        "Qwen2ForProcessRewardModel",
        verified="run",
    ),
    Names(
        qwen2_moe,
        "qwen2_moe Qwen2MoeModel Qwen2MoeForCausalLM Qwen2MoeForSequenceClassification",
        "Qwen2MoeForTokenClassification Qwen2MoeForQuestionAnswering",
        verified="run",
    ),
]
