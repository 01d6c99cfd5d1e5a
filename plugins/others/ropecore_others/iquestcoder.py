"""IQuest-Coder."""

from ropecore import Names, TextModel

iquestcoder = TextModel(hidden_size=5120, heads=40, layers=80, max_position=131072, head_dim=128)

NAMES = Names(iquestcoder, "iquestcoder IQuestCoderForCausalLM", verified="run")
