"""Small random models of the real transformers classes, and batches for them."""

import copy
import inspect
import sys

import torch
import transformers

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LAYERS = 2
IMAGE, VIDEO, START, END, VIDEO_START, VIDEO_END = range(90, 96)
_FORWARD = inspect.signature(transformers.Qwen2Model.forward).parameters
CACHE_KEYWORD = "cache" if "cache" in _FORWARD else "past_key_values"

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.2,  # Large, so that the outputs depend on the rotation.
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
_MLA = {
    "num_key_value_heads": 4,
    "q_lora_rank": 16,
    "kv_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 8,
    "v_head_dim": 16,
    "first_k_dense_replace": LAYERS,
}
_MLA_YARN = YARN | {"rope_theta": 1e4, "mscale": 1.0, "mscale_all_dim": 1.0}
_LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0 + i / 10 for i in range(8)],
    "long_factor": [1.5 + i for i in range(8)],
}

# name -> (model type, changes to the config)
TEXT = {
    "qwen2": ("qwen2", {}),
    "qwen2-yarn": ("qwen2", {"rope_parameters": YARN | {"rope_theta": 1e6}}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "glm": ("glm", {"head_dim": 16}),
    "glm4": ("glm4", {"head_dim": 16}),
    "llama": ("llama", {}),
    "llama3": (
        "llama",
        {
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 5e5,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 32,
            }
        },
    ),
    "cohere": ("cohere", {"logit_scale": 1.0}),
    "olmo2": ("olmo2", {}),
    "gemma3": (
        "gemma3_text",
        {
            "head_dim": 16,
            "query_pre_attn_scalar": 16,
            "sliding_window": 6,
            "layer_types": ["sliding_attention", "full_attention"],
        },
    ),
    "phi3": ("phi3", {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 64}),
    "phi3-longrope": (
        "phi3",
        {"rope_parameters": _LONGROPE, "original_max_position_embeddings": 8},
    ),
    "deepseek-v3": ("deepseek_v3", _MLA),
    "deepseek-v3-yarn": ("deepseek_v3", _MLA | {"rope_parameters": _MLA_YARN}),
    "deepseek-v3-half": ("deepseek_v3", _MLA | {"rope_interleave": False}),
}
# Norms of q and k of other kinds: [H, D] weights, after the rotation, no weights, a partial
# rotation with a gate, and a call of the rotation for each tensor.
NORMED = {
    "cohere-norm": ("cohere", {"logit_scale": 1.0, "use_qk_norm": True}),
    "hunyuan": ("hunyuan_v1_dense", {"head_dim": 16}),
    "llama4": ("llama4_text", {"head_dim": 16, "intermediate_size_mlp": 32, "moe_layers": []}),
    "qwen3.5": ("qwen3_5_text", {"head_dim": 256, "layer_types": ["full_attention"] * LAYERS}),
    "gemma4": (
        "gemma4_text",
        {"head_dim": 16, "global_head_dim": 32, "hidden_size_per_layer_input": 0},
    ),
}

_TOWER = {"depth": 1, "num_heads": 2, "patch_size": 2, "temporal_patch_size": 1}
_WIDE_TOWER = _TOWER | {"hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 64}
# name -> (rope keys, vision config)
VISION = {
    "qwen2_vl": ({"mrope_section": [2, 3, 3]}, _TOWER | {"embed_dim": 16, "hidden_size": 64}),
    "qwen2_5_vl": (
        {"mrope_section": [2, 3, 3]},
        _WIDE_TOWER | {"window_size": 8, "fullatt_block_indexes": [0], "tokens_per_second": 2},
    ),
    "qwen3_vl": (
        {"mrope_section": [4, 2, 2]},
        _WIDE_TOWER | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
    ),
    "glm4v": (
        {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5},
        _WIDE_TOWER | {"image_size": 8},
    ),
}
# Its frames use the image token, and its stock code cannot take both kinds in one batch.
VISION["glm4v-video"] = VISION["glm4v"]
_MORE_VISION = {"glm_ocr": ({"mrope_section": [2, 3, 3]}, _WIDE_TOWER)}  # Its tower has norms.


def config(name, **changes):
    if name in TEXT | NORMED:
        model_type, own = (TEXT | NORMED)[name]
        return transformers.AutoConfig.for_model(model_type, **copy.deepcopy(SIZES | own | changes))
    rope, tower = copy.deepcopy((VISION | _MORE_VISION)[name])
    text = SIZES | {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, **rope}}
    tokens = {"vision_start_token_id": START, "vision_end_token_id": END}
    if name.startswith("glm"):
        tokens = {"image_start_token_id": START, "image_end_token_id": END}
        tokens |= {"video_start_token_id": VIDEO_START, "video_end_token_id": VIDEO_END}
    return transformers.AutoConfig.for_model(
        name.removesuffix("-video"),
        text_config=text | ({"head_dim": 16} if name == "qwen3_vl" else {}) | changes,
        vision_config=tower,
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        **tokens,
    )


def auto_class(name):
    if name in VISION | _MORE_VISION:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def build(name, **changes):
    """The same weights on every call."""
    torch.manual_seed(0)
    return auto_class(name).from_config(config(name, **changes)).eval()


def with_trained_norms(model):
    """Weights of one would hide a norm that is applied to the wrong channels."""
    generator = torch.Generator().manual_seed(3)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data += 0.3 * torch.randn(weight.shape, generator=generator)
    return model


def document(*grids, seed=0):
    """What a processor gives for text with an image for each grid."""
    generator = torch.Generator().manual_seed(seed)

    def text():
        return torch.randint(1, 90, (3,), generator=generator).tolist()

    row = text()
    for _, height, width in grids:
        row += [START, *[IMAGE] * (height * width // 4), END, *text()]
    ids = torch.tensor([row])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1}
    inputs["mm_token_type_ids"] = (ids == IMAGE).long()
    if grids:
        patches = sum(height * width for _, height, width in grids)
        inputs["pixel_values"] = torch.randn(patches, 12, generator=generator)
        inputs["image_grid_thw"] = torch.tensor(grids)
    return inputs


def batch(name="qwen2", length=12, side="left"):
    """Two padded rows. For a vision model, each holds an image and a video."""
    if name in VISION:
        return _media_batch(name, side)
    rows = torch.randint(1, 90, (2, length), generator=torch.Generator().manual_seed(1)).tolist()
    input_ids = _padded([rows[0], rows[1][3:]], side)
    return {"input_ids": input_ids, "attention_mask": (input_ids != 0).long()}


def _padded(rows, side):
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side)


def _media_batch(name, side):
    images, videos = [[1, 4, 6], [1, 2, 4]], [[2, 4, 6], [2, 8, 4]]
    left_out = {"glm4v": "video", "glm4v-video": "image"}.get(name)

    def text(*tokens):
        return [(token, 0) for token in tokens]

    def block(token, kind, count):
        return [*text(START), *[(token, kind)] * count, *text(END)]

    def image(frames, height, width):
        return [] if left_out == "image" else block(IMAGE, 1, height * width // 4)

    def video(frames, height, width):
        if left_out == "video":
            return []
        if name == "qwen3_vl":  # Each frame follows a timestamp.
            return (text(7) + block(VIDEO, 2, height * width // 4)) * frames
        if name == "glm4v-video":
            frame = block(IMAGE, 2, height * width // 4) + text(7)
            return text(VIDEO_START) + frame * frames + text(VIDEO_END)
        return block(VIDEO, 2, frames * height * width // 4)

    rows = [
        text(5, 6) + image(*images[0]) + text(8) + video(*videos[0]) + text(9, 10, 11, 12, 13),
        text(3) + video(*videos[1]) + image(*images[1]) + text(4),
    ]
    generator = torch.Generator().manual_seed(2)

    def pixels(grids):
        return torch.randn(sum(t * h * w for t, h, w in grids), 12, generator=generator)

    input_ids = _padded([[token for token, _ in row] for row in rows], side)
    inputs = {
        "input_ids": input_ids,
        "attention_mask": (input_ids != 0).long(),
        "mm_token_type_ids": _padded([[kind for _, kind in row] for row in rows], side),
        "image_grid_thw": torch.tensor(images),
        "video_grid_thw": torch.tensor(videos),
        "pixel_values": pixels(images),
        "pixel_values_videos": pixels(videos),
    }
    if left_out:
        del inputs[f"{left_out}_grid_thw"]
        del inputs["pixel_values" if left_out == "image" else "pixel_values_videos"]
    if name == "qwen2_5_vl":
        # Whole seconds, and time within the grid's size: there, all releases agree.
        inputs["second_per_grid_ts"] = torch.tensor([1.0, 1.0])
    return inputs


def logits(model, inputs):
    """Of the tokens that are not padding."""
    with torch.no_grad():
        return model(**inputs).logits[inputs["attention_mask"].bool()]


def gradients(model, inputs):
    model.train().zero_grad()
    logits = model(**inputs, use_cache=False).logits
    logits[inputs["attention_mask"].bool()].logsumexp(-1).mean().backward()
    model.eval()
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}


def generate(model, inputs, tokens=5, **options):
    """The greedy tokens, and the logits that chose them."""
    output = model.generate(
        **inputs,
        max_new_tokens=tokens,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    return output.sequences, torch.stack(output.logits)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=2e-4)


def assert_differ(ours, theirs):
    assert (ours - theirs).abs().max() > 0.02


def snapshot(model):
    """All that a patch could touch: objects by identity, tensors and plain values by value."""

    def plain(value):
        if isinstance(value, transformers.PreTrainedConfig):
            return id(value), value.to_dict()
        if isinstance(value, dict):
            return {key: plain(entry) for key, entry in value.items()}
        return (id(value), value.tolist()) if isinstance(value, torch.Tensor) else value

    def code(module):
        listed = vars(sys.modules[type(module).__module__])
        return {
            name: (value, vars(value).get("forward"))
            for name, value in listed.items()
            if name.startswith("apply_")
        } | {"forward": type(module).forward}

    return {path: (part, plain(vars(part)), code(part)) for path, part in model.named_modules()}
