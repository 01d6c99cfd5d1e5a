"""Qwen3-VL's tower: patches in merge blocks, at the same positions in every frame."""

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
    "qwen3_vl.vision qwen3_vl_moe.vision Qwen3VLForConditionalGeneration.vision",
    "Qwen3VLModel.vision Qwen3VLMoeForConditionalGeneration.vision Qwen3VLMoeModel.vision",
    "qwen3_vl_vision qwen3_vl_moe_vision",
    verified="run",
)
