"""Small configs that tests of the core share."""

IMAGE, VIDEO = 151655, 151656
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
TEXT = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "hidden_size": 512,
    "num_attention_heads": 4,
    "num_hidden_layers": 3,
    "max_position_embeddings": 32768,
    "rope_theta": 1e6,
}
PARAMS = {"dim": 512, "n_heads": 4, "n_layers": 3, "rope_theta": 5e5}
VISION = TEXT | {
    "architectures": ["Qwen2_5_VLForConditionalGeneration"],
    "model_type": "qwen2_5_vl",
    "image_token_id": IMAGE,
    "video_token_id": VIDEO,
    "vision_config": {"spatial_merge_size": 2, "tokens_per_second": 2},
    "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
}


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}
