"""IQuest-Coder."""

from ropecore import Attention, Names, TextModel

iquestcoder = TextModel(
    hidden_size=5120, heads=40, layers=80, max_position=131072, head_dim=128, attention=Attention()
)

NAMES = Names(iquestcoder, "iquestcoder IQuestCoderForCausalLM", verified="run")
