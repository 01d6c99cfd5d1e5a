"""Qwen4's tower: patches in merge blocks, at the same positions in every frame."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(hidden_size=1152, heads=16, layers=27, merge=2, attention=Attention())

NAMES = Names(
    tower,
    "qwen4.vision qwen4_exp.vision qwen4_moe.vision Qwen4ForConditionalGeneration.vision",
    "Qwen4Model.vision Qwen4ExpForConditionalGeneration.vision Qwen4ExpModel.vision",
    "Qwen4MoeForConditionalGeneration.vision Qwen4MoeModel.vision",
    "Qwen4ForSequenceClassification.vision qwen4_vision qwen4_exp_vision qwen4_moe_vision",
    verified="run",
)
