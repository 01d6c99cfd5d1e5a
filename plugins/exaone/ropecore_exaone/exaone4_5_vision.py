"""EXAONE 4.5's tower: merge blocks in window order, which the full-attention layers keep."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(
    hidden_size=3584, heads=16, layers=32, merge=2, window=(112, 14), attention=Attention()
)

NAMES = Names(
    tower,
    "exaone4_5.vision Exaone4_5_ForConditionalGeneration.vision Exaone4_5_Model.vision",
    "exaone4_5_vision",
    verified="run",
)
