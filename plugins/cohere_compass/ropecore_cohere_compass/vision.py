"""Cohere Compass's tower: patches in merge blocks, at the same positions in every frame."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(hidden_size=1152, heads=16, layers=27, merge=2, attention=Attention())

NAMES = Names(
    tower,
    "cohere_compass.vision CohereCompassForConditionalGeneration.vision",
    "CohereCompassModel.vision cohere_compass_vision",
    verified="run",
)
