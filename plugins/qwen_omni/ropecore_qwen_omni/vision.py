"""The thinkers' towers: patches in merge blocks, which Qwen2.5-Omni orders by window."""

from dataclasses import replace

from ropecore import Attention, Names, VisionTower

qwen2_5 = VisionTower(
    hidden_size=3584,
    heads=16,
    layers=32,
    merge=2,
    window=(112, 14),
    path=("thinker_config", "vision_config"),
    attention=Attention(),
)
qwen3 = replace(qwen2_5, hidden_size=1152, layers=27, window=None)

NAMES = [
    Names(
        qwen2_5,
        "qwen2_5_omni.vision qwen2_5_omni_thinker.vision",
        "Qwen2_5OmniForConditionalGeneration.vision Qwen2_5OmniModel.vision",
        "Qwen2_5OmniThinkerForConditionalGeneration.vision Qwen2_5OmniThinkerModel.vision",
        "qwen2_5_omni_vision_encoder",
        verified="run",
    ),
    Names(
        qwen3,
        "qwen3_omni_moe.vision qwen3_omni_moe_thinker.vision",
        "Qwen3OmniMoeForConditionalGeneration.vision",
        "Qwen3OmniMoeThinkerForConditionalGeneration.vision Qwen3OmniMoeThinkerModel.vision",
        "qwen3_omni_moe_vision_encoder",
        verified="run",
    ),
]
