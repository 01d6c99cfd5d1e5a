"""GLM-5 Next's tower: patches in merge blocks, at the same positions in every frame."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(
    hidden_size=1024, heads=16, layers=24, merge=2, attention=Attention(norm="rms", eps=1e-5)
)

NAMES = Names(
    tower,
    "glm5_next.vision Glm5NextForConditionalGeneration.vision Glm5NextModel.vision",
    "glm5_next_vision",
    verified="run",
)
