"""The whole output of transformers' processors, passed on as it is.

The processors and image processors are the real ones. Video processors need torchvision, so a
stand-in gives each video's grid, and the real processor writes the video's tokens from that.
"""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support.grid_prompts import FAMILIES

import ropecore
from ropecore_tools.kit.transformers_positions import rope_index

transformers = pytest.importorskip("transformers", minversion="5.27")
Image = pytest.importorskip("PIL.Image")

# model type: (processor, image processor)
PROCESSORS = {
    "qwen2_vl": ("Qwen2VL", "Qwen2VL"),
    "qwen2_5_vl": ("Qwen2_5_VL", "Qwen2VL"),
    "paddleocr_vl": ("PaddleOCRVL", "PaddleOCRVL"),
    "ernie4_5_vl_moe": ("Ernie4_5_VLMoe", "Ernie4_5_VLMoe"),
    "qwen3_vl": ("Qwen3VL", "Qwen2VL"),
    "qwen3_5": ("Qwen3VL", "Qwen2VL"),
    "qwen4": ("Qwen3VL", "Qwen2VL"),
    "cosmos3_omni": ("Qwen3VL", "Qwen2VL"),
    "cosmos3_edge": ("Cosmos3Edge", "Cosmos3Edge"),
    "glm4v": ("Glm4v", "Glm4v"),
    "glm46v": ("Glm46V", "Glm46V"),
    "cohere_compass": ("CohereCompass", "CohereCompass"),
    "hy_v4_vl": ("HYV4VL", "HYV4VL"),
}
TOKENS = {
    "image_token": "<|IMAGE_PAD|>",
    "video_token": "<|VIDEO_PAD|>",
    "image_start_token": "<|begin_of_image|>",
    "image_end_token": "<|end_of_image|>",
    "video_start_token": "<|begin_of_video|>",
    "video_end_token": "<|end_of_video|>",
    "vision_start_token": "<|VISION_START|>",
    "vision_end_token": "<|VISION_END|>",
}


class VideoGrids:
    """Takes each pixel for a patch, and each two frames for one step in time."""

    merge_size = temporal_patch_size = 2

    def __call__(self, videos, **_):
        from transformers.video_utils import VideoMetadata

        grids = torch.tensor([[len(video) // 2, *video.shape[1:3]] for video in videos])
        return {
            "pixel_values_videos": torch.zeros(grids.prod(1).sum(), 1),
            "video_grid_thw": grids,
            "video_metadata": [
                VideoMetadata(len(video), fps=3.0, frames_indices=list(range(len(video))))
                for video in videos
            ],
        }


def build_processor(model_type, monkeypatch):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({"<pad>": 0, "<word>": 1}, unk_token="<word>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", extra_special_tokens=dict(TOKENS)
    )
    name, images = PROCESSORS[model_type]
    kind = getattr(transformers, f"{name}Processor")
    monkeypatch.setattr(kind, "check_argument_for_proper_class", lambda *_: None)
    parts = {
        "tokenizer": tokenizer,
        "image_processor": getattr(transformers, f"{images}ImageProcessorPil")(),
        "video_processor": VideoGrids(),
    }
    return kind(**{name: parts[name] for name in kind.get_attributes()})


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning:transformers")
@pytest.mark.parametrize("model_type", PROCESSORS)
def test_processor_output_is_taken_whole(model_type, monkeypatch):
    processor = build_processor(model_type, monkeypatch)
    (family,) = (family for family in FAMILIES if family.model_type == model_type)
    config = family.config
    config["vision_config"] |= {"spatial_merge_size": 2, "temporal_merge_size": 2}
    config |= {f"{name}_id": getattr(processor.tokenizer, f"{name}_id") for name in TOKENS}

    image = "<|begin_of_image|><|IMAGE_PAD|><|end_of_image|>"
    video = "<|begin_of_video|><|VIDEO_PAD|><|end_of_video|>"
    inputs = {
        "text": [f"compare {image} with {image}", "no media here"],
        "images": [Image.new("RGB", size) for size in [(200, 90), (70, 130)]],
    }
    if hasattr(processor, "video_processor"):
        inputs["text"].append(f"{video} and then {video} tell")
        inputs["videos"] = [np.zeros((12, 4, 6, 3), np.uint8), np.zeros((8, 8, 2, 3), np.uint8)]

    outputs = processor(**inputs, padding=True, return_tensors="pt", return_mm_token_type_ids=True)
    want_ids, want_deltas = rope_index(config)(**outputs)
    assert want_deltas[0] < 0
    model = ropecore.load(config)
    as_lists = processor(**inputs, padding=True)
    for given in (outputs, as_lists, {**outputs, "mm_token_type_ids": None}):
        ids, deltas = model.batch_positions(**given)
        assert_array_equal(ids, want_ids)
        assert_array_equal(deltas, want_deltas)
