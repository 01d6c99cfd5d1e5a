"""DeepSeek V3 and R1."""

from dataclasses import replace

from ropecore import Names

from .latent import LATENT

deepseek_v3 = replace(LATENT, pairing=None)

NAMES = [
    Names(
        deepseek_v3,
        "deepseek_v3 DeepseekV3Model DeepseekV3ForCausalLM DeepseekV3ForSequenceClassification",
        "DeepseekV3ForTokenClassification",
        verified="run",
    ),
    Names(deepseek_v3, "DeepseekV3BidirectionalModel", verified="run"),
]
