"""DeepSeekMoE, which has ordinary attention."""

from ropecore import Attention, Names, TextModel

deepseek = TextModel(head_dim="derived", base="required", attention=Attention())

NAMES = Names(deepseek, "deepseek DeepseekForCausalLM", verified="run")
