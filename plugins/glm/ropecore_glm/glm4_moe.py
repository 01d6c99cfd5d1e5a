"""GLM-4.5, which rotates the first half of each head."""

from ropecore import Attention, Names, TextModel

glm4_moe = TextModel(
    hidden_size=4096,
    heads=96,
    layers=46,
    max_position=131072,
    fraction=0.5,
    attention=Attention(norm="rms", switch=("use_qk_norm", False), eps=1e-5),
)

NAMES = Names(glm4_moe, "glm4_moe Glm4MoeModel Glm4MoeForCausalLM", verified="run")
