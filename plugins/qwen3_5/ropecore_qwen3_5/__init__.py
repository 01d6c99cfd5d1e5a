"""Qwen3.5, dense and MoE. Full attention rotates a quarter of each head."""

from dataclasses import replace

from ropecore import Attention, GridModel, LayerPattern, Names, TextModel, interleaved_axes

qwen3_5_text_only = TextModel(
    hidden_size=4096,
    heads=16,
    layers=32,
    max_position=32768,
    head_dim=256,
    fraction=0.25,
    axes=interleaved_axes,
    sections=[11, 11, 10],
    layer_types={"full_attention": True, "linear_attention": False},
    pattern=LayerPattern(
        usual="linear_attention",
        period=4,
        period_key="full_attention_interval",
        aliases={"attention": "full_attention", "mamba": "linear_attention"},
    ),
    attention=Attention(norm="rms", weight_offset=1),
)
qwen3_5_moe_text_only = replace(qwen3_5_text_only, hidden_size=2048, layers=40)

qwen3_5 = GridModel(
    text=qwen3_5_text_only, image_token_id=248056, video_token_id=248057, per_frame=True
)
qwen3_5_moe = replace(qwen3_5, text=qwen3_5_moe_text_only)

NAMES = [
    Names(
        qwen3_5,
        "qwen3_5 qwen3_5_text Qwen3_5TextModel Qwen3_5Model Qwen3_5ForConditionalGeneration",
        "Qwen3_5ForSequenceClassification Qwen3_5ForTokenClassification",
        verified="run",
    ),
    Names(
        qwen3_5_moe,
        "qwen3_5_moe qwen3_5_moe_text Qwen3_5MoeTextModel Qwen3_5MoeModel",
        "Qwen3_5MoeForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen3_5_text_only, "Qwen3_5ForCausalLM Qwen3_5TextForSequenceClassification", verified="run"
    ),
    Names(qwen3_5_moe_text_only, "Qwen3_5MoeForCausalLM", verified="run"),
    Names(
        qwen3_5,
        "ClefFlashForJointSchema ColQwen3_5 D3ForSequenceClassification Qwen3_5ForSlotDecision",
        "OmniEVIEBackbone",
        verified="run",
    ),
    Names(qwen3_5_moe, "intern_s2_preview InternS2PreviewForConditionalGeneration", verified="run"),
    Names(
        qwen3_5_moe,
        "interns2_mobius interns2_mobius_text InternS2MobiusForConditionalGeneration",
        verified="run",
    ),
]
