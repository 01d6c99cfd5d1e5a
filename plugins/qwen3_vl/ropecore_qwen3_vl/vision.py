"""Qwen3-VL's tower, which Cosmos 3 Omni has too: patches in merge blocks, alike in every frame."""

from dataclasses import replace

from ropecore import Attention, Names, VisionTower

tower = VisionTower(hidden_size=1152, heads=16, layers=27, merge=2, attention=Attention())
borrowed = replace(tower, model_types=("qwen3_vl_vision", "qwen3_vl_moe_vision", "qwen3_vl"))

NAMES = [
    Names(
        tower,
        "qwen3_vl.vision qwen3_vl_moe.vision Qwen3VLForConditionalGeneration.vision",
        "Qwen3VLModel.vision Qwen3VLMoeForConditionalGeneration.vision Qwen3VLMoeModel.vision",
        "qwen3_vl_vision qwen3_vl_moe_vision",
        verified="run",
    ),
    Names(tower, "colqwen3.vision ops_colqwen3.vision qwen3_vl_nemotron_embed.vision"),
    Names(
        borrowed,
        "cosmos3_omni.vision Cosmos3OmniForConditionalGeneration.vision Cosmos3OmniModel.vision",
        verified="run",
    ),
]
