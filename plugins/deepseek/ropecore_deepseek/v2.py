"""DeepSeek V2."""

from ropecore import Names

from .latent import Latent

deepseek_v2 = Latent(layers=32, max_position=2048)

NAMES = Names(
    deepseek_v2,
    "deepseek_v2 DeepseekV2Model DeepseekV2ForCausalLM DeepseekV2ForSequenceClassification",
    verified="run",
)
