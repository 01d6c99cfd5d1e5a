"""Cohere Compass's tower: patches in merge blocks, at the same positions in every frame."""

from ropecore import Names, VisionTower

tower = VisionTower(
    hidden_size=1152,
    heads=16,
    layers=27,
    merge=2,
    spellings={
        "num_attention_heads": ["num_attention_heads", "num_heads"],
        "num_hidden_layers": ["num_hidden_layers", "depth"],
    },
)

NAMES = Names(
    tower,
    "cohere_compass.vision CohereCompassForConditionalGeneration.vision",
    "CohereCompassModel.vision cohere_compass_vision",
    verified="run",
)
