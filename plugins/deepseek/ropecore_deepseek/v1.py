"""DeepSeekMoE, which has ordinary attention."""

from ropecore import Names, TextModel

deepseek = TextModel(head_dim="derived")

NAMES = Names(deepseek, "deepseek DeepseekForCausalLM", verified="run")
