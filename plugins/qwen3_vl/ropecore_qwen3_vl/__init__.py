"""Qwen3-VL, dense and MoE. Each frame of a video is placed like an image."""

from dataclasses import replace

from ropecore import Attention, GridModel, Names, TextModel, interleaved_axes

DENSE = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=128000,
    head_dim=128,
    base=5e5,
    axes=interleaved_axes,
    sections=[24, 20, 20],
    attention=Attention(norm="rms"),
)
MOE = replace(DENSE, hidden_size=2048, heads=16, layers=24, head_dim=None)

qwen3_vl = GridModel(text=DENSE, image_token_id=151655, video_token_id=151656, per_frame=True)
qwen3_vl_moe = replace(qwen3_vl, text=MOE)

NAMES = [
    Names(
        qwen3_vl,
        "qwen3_vl qwen3_vl_text Qwen3VLTextModel Qwen3VLModel Qwen3VLForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen3_vl_moe,
        "qwen3_vl_moe qwen3_vl_moe_text Qwen3VLMoeTextModel Qwen3VLMoeModel",
        "Qwen3VLMoeForConditionalGeneration",
        verified="run",
    ),
    Names(qwen3_vl, "colqwen3 ColQwen3", verified="run"),
    Names(qwen3_vl, "KananaVDecideModel", verified="run"),
    Names(qwen3_vl, "ops_colqwen3 OpsColQwen3Model", verified="run"),
    Names(qwen3_vl, "qwen3_vl_nemotron_embed Qwen3VLNemotronEmbedModel", verified="run"),
]
