"""Ovis 2.5 and 2.6. The released configs call the language model `llm_config`."""

from ropecore import Names, Wrapper

ovis2_5 = Wrapper(language_model="qwen3", keys=["text_config", "llm_config"])

NAMES = [
    Names(ovis2_5, "ovis2_5 Ovis2_5ForConditionalGeneration Ovis2_5Model", verified="run"),
    Names(ovis2_5, "Ovis2_5 Ovis2_6ForCausalLM Ovis2_6_MoeForCausalLM", verified="run"),
]
