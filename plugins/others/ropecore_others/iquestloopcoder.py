"""IQuest LoopCoder. Each pass through the layers rotates alike."""

from ropecore import Names, TextModel

iquestloopcoder = TextModel(head_dim="derived")

NAMES = Names(iquestloopcoder, "iquestloopcoder IQuestLoopCoderForCausalLM", verified="run")
