"""Qwen3.5's tower: patches in merge blocks, at the same positions in every frame."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(hidden_size=1152, heads=16, layers=27, merge=2, attention=Attention())

NAMES = Names(
    tower,
    "qwen3_5.vision qwen3_5_moe.vision Qwen3_5ForConditionalGeneration.vision",
    "Qwen3_5Model.vision Qwen3_5MoeForConditionalGeneration.vision Qwen3_5MoeModel.vision",
    "Qwen3_5ForSequenceClassification.vision Qwen3_5ForTokenClassification.vision",
    "qwen3_5_vision qwen3_5_moe_vision",
    verified="run",
)
