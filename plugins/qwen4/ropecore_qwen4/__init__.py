"""Qwen4, dense, MoE and experimental. Indexed attention and its indexer rotate alike."""

from dataclasses import replace
from functools import partial

from ropecore import (
    Attention,
    Config,
    GridModel,
    LayerPattern,
    Names,
    RopeLayout,
    TextModel,
    interleaved_axes,
    with_attention,
)

INDEXED, LINEAR = "indexed_attention", "linear_attention"
POOLED = "its indexer averages each group of keys before their norm and rotation."


def _with_indexer(default: int | None, text: Config, layout: RopeLayout) -> RopeLayout:
    spec, width = layout.specs[INDEXED], text.integer("indexer_head_dim", default=default)
    if spec is None or width is None:
        return layout
    if width < spec.rotary_dim:
        raise text.error(
            "indexer_head_dim", f"is {width}; it must hold the {spec.rotary_dim} rotated channels."
        )
    layout = replace(layout, specs={**layout.specs, "indexer": spec.replace(head_dim=width)})
    return with_attention(text, layout, {"indexer": POOLED})


qwen4_text_only = TextModel(
    hidden_size=2048,
    heads=16,
    layers=40,
    max_position=32768,
    head_dim=256,
    fraction=1.0,
    axes=interleaved_axes,
    sections=[11, 11, 10],
    layer_types={INDEXED: True, LINEAR: False},
    pattern=LayerPattern(
        usual=LINEAR,
        special=INDEXED,
        period=4,
        period_key="full_attention_interval",
        aliases={"full_attention": INDEXED, "qwen_sparse_attention": INDEXED, "mamba": LINEAR},
    ),
    finish=partial(_with_indexer, 256),
    attention=Attention(norm="rms", weight_offset=1),
)
qwen4_exp_text_only = replace(qwen4_text_only, finish=partial(_with_indexer, None))

qwen4 = GridModel(
    text=qwen4_text_only, image_token_id=248056, video_token_id=248057, per_frame=True
)
qwen4_exp = replace(qwen4, text=qwen4_exp_text_only)

NAMES = [
    Names(
        qwen4,
        "qwen4 qwen4_text qwen4_moe qwen4_moe_text Qwen4TextModel Qwen4Model",
        "Qwen4ForConditionalGeneration Qwen4ForSequenceClassification Qwen4MoeTextModel",
        "Qwen4MoeModel Qwen4MoeForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen4_exp,
        "qwen4_exp qwen4_exp_text Qwen4ExpTextModel Qwen4ExpModel",
        "Qwen4ExpForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen4_text_only,
        "Qwen4ForCausalLM Qwen4TextForSequenceClassification Qwen4MoeForCausalLM",
        verified="run",
    ),
    Names(qwen4_exp_text_only, "Qwen4ExpForCausalLM", verified="run"),
]
