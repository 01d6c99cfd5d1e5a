"""DeepSeek V3 and R1, and Kimi K2."""

from ropecore import Names

from .latent import Latent

deepseek_v3 = Latent(layers=61, max_position=4096, pairing=None)

NAMES = [
    Names(
        deepseek_v3,
        "deepseek_v3 DeepseekV3Model DeepseekV3ForCausalLM DeepseekV3ForSequenceClassification",
        "DeepseekV3ForTokenClassification",
        verified="run",
    ),
    Names(deepseek_v3, "kimi_k2", verified="read"),
    Names(deepseek_v3, "DeepseekV3BidirectionalModel", verified="run"),
]
