"""The towers, each with a small config whose values are unlike its defaults."""

from dataclasses import replace

import torch
from support.towers import feeds
from support.towers.sequences import SEQUENCES
from support.towers.tracing import Tower

ROPE = {"rope_parameters": {"rope_type": "axial", "rope_theta": 500.0}}
SIZES = {"hidden_size": 48, "num_attention_heads": 2, "num_hidden_layers": 3, "patch_size": 2}
SHORT = {"hidden_size": 48, "num_heads": 2, "depth": 3, "patch_size": 2, "spatial_merge_size": 3}
MERGED = SIZES | {"spatial_merge_size": 3}
WINDOWED = SHORT | {"window_size": 13}
HEADS_FIRST = {"function": "apply_rotary_pos_emb"}


def tower(model_type, network, sizes, inputs=feeds.merged, arguments=feeds.patches, **others):
    section = others.get("section", "vision_config")
    example = sizes | ROPE
    for key in reversed(section.split(".")):
        example = {key: example}
    network = network if "." in network else f"{model_type}.{network}"
    example = {"model_type": model_type, **example}
    return Tower(f"{model_type}.vision", example, network, inputs, arguments, **others)


def model(model_type, network, example, inputs=feeds.one_image, arguments=feeds.picture, **others):
    example = {"model_type": model_type, **example}
    network = f"{model_type}.{network}"
    others = {"section": ""} | HEADS_FIRST | others
    return Tower(model_type, example, network, inputs, arguments, **others)


def memory(model_type, prefix, example):
    sizes = {"hidden_size": 96, "num_attention_heads": 2, "num_layers": 3, "downsample_rate": 2}
    example = {f"memory_attention_{key}": size for key, size in sizes.items()} | ROPE | example
    older = {"model_type": model_type, **example, "memory_attention_rope_theta": 70}
    del older["rope_parameters"]
    feed = feeds.memory, feeds.features_and_memory
    how = {"function": "apply_rotary_pos_emb_2d", "keys": True, "also": {"older base": older}}
    return model(model_type, f"{prefix}MemoryAttention", example, *feed, **how)


def backbone(model_type, section, **outer):
    sizes = SIZES | {"window_size": 3, "global_attn_indexes": [1], "image_size": [14, 8]}
    sizes |= {"model_type": "sam3_vit_model", "num_hidden_layers": 8}  # 7 is global by default.
    how = {"section": section, "function": "apply_rotary_pos_emb_2d", "prepare": _without_mlps}
    found = tower(model_type, "sam3.Sam3ViTModel", sizes, feeds.whole_image, feeds.picture, **how)
    return replace(found, example=found.example | outer)


def _without_mlps(network):
    """They are slow on the default 72 x 72 patches."""
    for layer in network.layers:
        layer.mlp = torch.nn.Identity()


def pixtral(model_type, /, **sizes):
    feed = feeds.images, feeds.pictures
    return tower(model_type, "pixtral.PixtralVisionModel", SIZES | sizes, *feed, **HEADS_FIRST)


def gemma4(model_type):
    sizes = SIZES | {"head_dim": 16, "num_key_value_heads": 1}
    feed = feeds.padded_image, feeds.patches_and_ids
    how = {"function": "apply_multidimensional_rope", "operands": 1, "head_axis": 2}
    return tower(model_type, "gemma4.Gemma4VisionModel", sizes, *feed, **how)


def _edgetam():
    sizes = {"memory_attention_rope_feat_sizes": [4, 3], "memory_attention_rope_k_sizes": [2, 3]}
    both = memory("edgetam_video", "EdgeTamVideo", sizes | {"perceiver_resampler_num_latents": 3})
    keys = replace(
        both,
        inputs=feeds.pooled_memory,
        arguments=feeds.features_and_pooled_memory,
        function="apply_rotary_pos_emb_2d_cross_attn",
    )
    return replace(
        both,
        inputs=feeds.queries,
        arguments=feeds.features,
        function="apply_rotary_pos_emb_2d_self_attn",
        keys=False,
        named={"memory": keys},
    )


def _vjepa2():
    example = SIZES | {"hidden_size": 52, "crop_size": 7, "pred_hidden_size": 36}
    example |= {"pred_num_attention_heads": 2, "pred_num_hidden_layers": 1}
    how = {"function": "VJEPA2RopeAttention.apply_rotary_embeddings", "operands": 1}
    encoder = model("vjepa2", "VJEPA2Model", example, feeds.one_video, feeds.clip, **how)
    predictor = replace(encoder, inputs=feeds.masked, within="predictor")
    return replace(encoder, named={"predictor": predictor})


THINKER = {"section": "thinker_config.vision_config"}
QWEN2_5 = "qwen2_5_vl.Qwen2_5_VisionTransformerPretrainedModel"
DINO = SIZES | {"rope_theta": 50.0, "num_register_tokens": 2}
MUSE = SIZES | {"pos_emb_height": 2, "pos_emb_width": 2}
LOFTR = {
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_attention_layers": 3,
    "stage_num_blocks": [1, 1, 1, 1],
    "out_features": [8, 8, 8, 16],
    "rope_parameters": {"rope_type": "default", "rope_theta": 50.0, "partial_rotary_factor": 1.0},
}
DENSE = {"mlp_layer_types": ["dense"] * 3, "per_layer_config": {}, "adapter_merge_size": 3}
DOTS = MERGED | DENSE | {"embed_dim": 32, "adapter_in_dim": 32, "num_heads": 4}
BACKBONE = {"backbone_config": {"model_type": "sam3_vit_model", "patch_size": 10}}

_ALL = [
    tower("qwen2_vl", "Qwen2VisionTransformerPretrainedModel", SHORT | {"embed_dim": 32}),
    tower("qwen2_5_vl", QWEN2_5, WINDOWED),
    tower("hyperclovax_vision_v2", QWEN2_5, WINDOWED),
    tower("qwen2_5_omni", "Qwen2_5OmniVisionEncoder", WINDOWED, **THINKER),
    tower("qwen3_omni_moe", "Qwen3OmniMoeVisionEncoder", SHORT, **THINKER),
    tower("qwen3_vl", "Qwen3VLVisionModel", SHORT),
    tower("cosmos3_omni", "qwen3_vl.Qwen3VLVisionModel", SHORT),
    tower("qwen3_vl_moe", "Qwen3VLMoeVisionModel", SHORT),
    tower("qwen3_5", "Qwen3_5VisionModel", SHORT),
    tower("qwen3_5_moe", "Qwen3_5MoeVisionModel", SHORT),
    tower("qwen4", "Qwen4VisionModel", SHORT),
    tower("qwen4_exp", "Qwen4ExpVisionModel", SHORT),
    tower("qwen4_moe", "Qwen4MoeVisionModel", SHORT),
    tower("glm4v", "Glm4vVisionModel", SHORT, arguments=feeds.frames),
    tower("glm4v_moe", "Glm4vMoeVisionModel", SHORT, arguments=feeds.frames),
    tower("glm46v", "glm4v.Glm4vVisionModel", SHORT, arguments=feeds.frames),
    tower("glmga", "glm4v.Glm4vVisionModel", SHORT, arguments=feeds.frames),
    tower("glm_ocr", "GlmOcrVisionModel", SHORT),
    tower("glm5_next", "Glm5NextVisionModel", SHORT),
    tower("cohere_compass", "CohereCompassVisionModel", SHORT),
    tower(
        "dots3_note",
        "Dots3NoteVisionModel",
        MERGED | DENSE | {"adapter_in_dim": 48},
        also={"original": {"model_type": "dots3_note", "vision_config": DOTS}},
    ),
    tower("ernie4_5_vl_moe", "Ernie4_5_VLMoeVisionTransformerPretrainedModel", SHORT),
    tower("exaone4_5", "Exaone4_5_VisionModel", WINDOWED | {"num_key_value_heads": 2}),
    tower("ovis2_5", "Ovis2_5VisionModel", MERGED | {"window_size": 13}),
    tower(
        "lfm3_vl",
        "Lfm3VlVisionModel",
        MERGED | {"num_key_value_heads": 2, "layer_types": ["full_attention", "conv", "conv"]},
    ),
    tower("muse_glimmer", "MuseGlimmerVisionModel", MUSE, head_axis=2, wide=35),
    tower("muse_spark", "MuseSparkVisionModel", MUSE, head_axis=2, wide=35),
    tower("paddleocr_vl", "PaddleOCRVisionEncoder", MERGED, arguments=feeds.embeddings),
    tower("video_llama_3", "VideoLlama3VisionModel", SIZES, feeds.with_merge_sizes),
    tower("step3p7", "Step3p7VisionModel", SIZES, feeds.one_image, feeds.picture, head_axis=2),
    tower("minimax_m3_vl", "MiniMaxM3VLVisionModel", MERGED | {"hidden_size": 44}),
    tower("inkling2", "Inkling2VisionModel", MERGED, arguments=feeds.merged_patches),
    tower(
        "kimi_k25", "Kimi_K25VisionModel", SIZES, feeds.as_given, feeds.square_patches, head_axis=2
    ),
    tower(
        "llama4",
        "Llama4VisionModel",
        SIZES | {"image_size": 10},
        feeds.whole_image,
        feeds.picture,
        function="vision_apply_rotary_emb",
        head_axis=2,
    ),
    *map(gemma4, ("gemma4", "diffusion_gemma", "embedding_gemma2")),
    *map(pixtral, ("mistral3", "lighton_ocr", "mistral_large4")),
    pixtral("llava", model_type="pixtral"),
    model("pixtral", "PixtralVisionModel", SIZES | ROPE, feeds.images, feeds.pictures),
    model("dinov3_vit", "DINOv3ViTModel", DINO),
    model("sapiens2", "Sapiens2Model", DINO),
    model(
        "eomt_dinov3",
        "EomtDinov3ForUniversalSegmentation",
        DINO | {"num_blocks": 2, "num_queries": 3},
        prepare=lambda network: network.attn_mask_probs.zero_(),  # as training leaves them
    ),
    model(
        "efficientloftr",
        "EfficientLoFTRModel",
        LOFTR,
        arguments=feeds.picture_pair,
        head_axis=2,
        batch=2,
    ),
    _vjepa2(),
    backbone("sam3", "vision_config.backbone_config"),
    backbone("sam3_video", "detector_config.vision_config.backbone_config", image_size=12),
    backbone("sam3_tracker_video", "vision_config.backbone_config", image_size=10),
    memory("sam2_video", "Sam2Video", {"memory_attention_rope_feat_sizes": [4, 3]}),
    memory("sam3_tracker_video", "Sam3TrackerVideo", {"image_size": 42, "vision_config": BACKBONE}),
    _edgetam(),
]
TOWERS = {each.name: each for each in (*_ALL, *SEQUENCES)}
