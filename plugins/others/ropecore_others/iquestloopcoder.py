"""IQuest LoopCoder. Each pass through the layers rotates alike."""

from ropecore import Attention, Names, TextModel

iquestloopcoder = TextModel(head_dim="derived", base="required", attention=Attention())

NAMES = Names(iquestloopcoder, "iquestloopcoder IQuestLoopCoderForCausalLM", verified="run")
