"""ERNIE 4.5 VL's tower: patches in merge blocks, at the same positions in every frame."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(hidden_size=1280, heads=16, layers=32, merge=2, attention=Attention())

NAMES = Names(
    tower,
    "ernie4_5_vl_moe.vision ernie4_5_moe_vl.vision",
    "Ernie4_5_VLMoeForConditionalGeneration.vision Ernie4_5_VLMoeModel.vision",
    "Ernie4_5_VL_MoeForConditionalGeneration.vision Ernie4_5_VL_MoeModel.vision",
    "ernie4_5_vl_moe_vision",
    verified="run",
)
