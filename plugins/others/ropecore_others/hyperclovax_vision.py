"""HyperCLOVAX Vision V2 has Qwen2.5-VL's tower: merge blocks in window order."""

from ropecore import Attention, Names, VisionTower

tower = VisionTower(
    hidden_size=3584,
    heads=16,
    layers=32,
    merge=2,
    window=(112, 14),
    model_types=("qwen2_5_vl_vision", "qwen2_5_vl"),
    attention=Attention(),
)

NAMES = Names(
    tower,
    "hyperclovax_vision_v2.vision HyperCLOVAXVisionV2ForConditionalGeneration.vision",
    "HyperCLOVAXVisionV2Model.vision",
    verified="run",
)
