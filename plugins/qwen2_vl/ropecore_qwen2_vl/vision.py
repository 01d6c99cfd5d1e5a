"""The towers of Qwen2-VL and Qwen2.5-VL: patches in merge blocks, which 2.5 orders by window.

Qwen2.5-VL keeps that order in its full-attention layers too. Qwen2-VL's width is `embed_dim`: its
`hidden_size` is that of the merger's output.
"""

from dataclasses import replace

from ropecore import Attention, Names, VisionTower

qwen2_5_vl = VisionTower(
    hidden_size=3584, heads=16, layers=32, merge=2, window=(112, 14), attention=Attention()
)
qwen2_vl = replace(
    qwen2_5_vl,
    hidden_size=1280,
    window=None,
    spellings={"hidden_size": ["embed_dim"]},
)

NAMES = [
    Names(
        qwen2_vl,
        "qwen2_vl.vision Qwen2VLForConditionalGeneration.vision Qwen2VLModel.vision",
        "qwen2_vl_vision",
        verified="run",
    ),
    Names(
        qwen2_5_vl,
        "qwen2_5_vl.vision Qwen2_5_VLForConditionalGeneration.vision Qwen2_5_VLModel.vision",
        "qwen2_5_vl_vision",
        verified="run",
    ),
]
