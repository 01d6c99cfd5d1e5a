"""DeepSeek V2."""

from dataclasses import replace

from ropecore import Names

from .latent import LATENT

deepseek_v2 = replace(LATENT, layers=32, max_position=2048)

NAMES = Names(
    deepseek_v2,
    "deepseek_v2 DeepseekV2Model DeepseekV2ForCausalLM DeepseekV2ForSequenceClassification",
    verified="run",
)
