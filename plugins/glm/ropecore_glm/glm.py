"""GLM-4, as transformers saves it. Adjacent pairs rotate, in the first half of each head."""

from ropecore import Attention, Names, TextModel

glm = TextModel(
    hidden_size=4096,
    heads=32,
    layers=40,
    max_position=131072,
    head_dim=128,
    fraction=0.5,
    pairing="adjacent",
    attention=Attention(),
)

NAMES = Names(
    glm,
    "glm glm4 GlmModel GlmForCausalLM GlmForSequenceClassification GlmForTokenClassification",
    "Glm4Model Glm4ForCausalLM Glm4ForSequenceClassification Glm4ForTokenClassification",
    verified="run",
)
