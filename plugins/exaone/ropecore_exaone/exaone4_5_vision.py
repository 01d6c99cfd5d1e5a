"""EXAONE 4.5's tower: merge blocks in window order, which the full-attention layers keep."""

from ropecore import Names, VisionTower

tower = VisionTower(
    hidden_size=3584,
    heads=16,
    layers=32,
    merge=2,
    window=(112, 14),
    spellings={
        "num_attention_heads": ["num_attention_heads", "num_heads"],
        "num_hidden_layers": ["num_hidden_layers", "depth"],
    },
)

NAMES = Names(
    tower,
    "exaone4_5.vision Exaone4_5_ForConditionalGeneration.vision Exaone4_5_Model.vision",
    "exaone4_5_vision",
    verified="run",
)
