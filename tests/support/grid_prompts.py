"""Seeded prompts for the families whose images and videos are plain grids.

Each prompt comes with its positions, counted token by token without ropecore.
"""

import itertools
import random
from dataclasses import dataclass, field

import numpy as np
import pytest

import ropecore

TEXT, IMAGE, VIDEO, VIDEO_START, VIDEO_END = 3, 11, 12, 13, 14
# No family's default, so a plugin that ignores the config fails.
MERGE = 3
TOKENS_PER_SECOND = 5


@dataclass(frozen=True)
class Family:
    model_type: str
    per_frame: bool = True
    frames_touch: bool = False
    frame_id: int = VIDEO
    frame_merge: int = 1
    extra_columns: int = 0
    timed: bool = False
    text: dict = field(default_factory=dict)

    @property
    def config(self):
        rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [3, 3, 2]}
        sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
        return {
            "model_type": self.model_type,
            "image_token_id": IMAGE,
            "video_token_id": VIDEO,
            "video_start_token_id": VIDEO_START,
            "video_end_token_id": VIDEO_END,
            "vision_config": {
                "depth": 1,
                "spatial_merge_size": MERGE,
                "temporal_merge_size": self.frame_merge,
                "tokens_per_second": TOKENS_PER_SECOND,
            },
            "text_config": {
                **sizes,
                "head_dim": 16,
                "num_hidden_layers": 1,
                "rope_parameters": rope,
                **self.text,
            },
        }

    def load(self, **changes):
        return ropecore.load(self.config | changes)


_HYBRID = {"head_dim": 64, "layer_types": ["full_attention"]}
_INDEXED = {
    "layer_types": ["indexed_attention"],
    "indexer_head_dim": 16,
    "indexer_n_heads": 1,
    "indexer_kv_heads": 1,
    "indexer_budget": 4,
    "indexer_compress_ratio": 4,
}
_KEYED = {"rope_parameters": {"full_attention": {"rope_theta": 1e4, "mrope_section": [3, 3, 2]}}}

FAMILIES = [
    Family("qwen2_vl", per_frame=False),
    Family("qwen2_5_vl", per_frame=False, timed=True),
    Family("paddleocr_vl", per_frame=False),
    Family("ernie4_5_vl_moe", per_frame=False, frame_merge=3),
    *map(Family, ["qwen3_vl", "qwen3_vl_moe", "cosmos3_omni", "cosmos3_edge"]),
    *(Family(name, text=_HYBRID) for name in ("qwen3_5", "qwen3_5_moe")),
    *(Family(name, text=_INDEXED) for name in ("qwen4", "qwen4_moe", "qwen4_exp")),
    *(Family(name, frame_id=IMAGE) for name in ("glm4v", "glm46v", "glmga", "glm_ocr")),
    Family("glm4v_moe", frame_id=IMAGE, text={"hidden_size": 64, "head_dim": 32}),
    Family("cohere_compass", text=_KEYED),
    Family("hy_v4_vl", frames_touch=True, extra_columns=1, text={"qk_rope_head_dim": 16}),
]

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.model_type)


class Sample:
    """A prompt that grows piece by piece, as a processor would write it."""

    def __init__(self, family):
        self.family = family
        self.ids, self.types, self.columns, self.items = [], [], [], []
        self.cursor = 0

    @property
    def positions(self):
        return np.array(self.columns).T

    @property
    def delta(self):
        return self.cursor - len(self.ids)

    @property
    def media(self):
        """The processor's flat lists."""
        return flat_media([self])

    def text(self, count=1, token=TEXT):
        for _ in range(count):
            self._block(token, 0, [0], 1, 1)
        return self

    def image(self, height, width):
        start = len(self.ids)
        self._block(IMAGE, 1, [0], height, width + self.family.extra_columns)
        return self._item("image", start, image_grid_thw=[1, height * MERGE, width * MERGE])

    def video(self, frames, height, width, seconds=0.75):
        family, start = self.family, len(self.ids)
        data = {"video_grid_thw": [frames * family.frame_merge, height * MERGE, width * MERGE]}
        width += family.extra_columns
        step = 1
        if family.timed:
            data["second_per_grid_ts"] = seconds
            step = TOKENS_PER_SECOND * seconds  # Callers give values that float32 holds exactly.
        self.text(family.frame_id == IMAGE, VIDEO_START)
        if family.per_frame:
            for frame in range(frames):
                self.text(0 if family.frames_touch else 1 + frame % 3)  # its timestamp
                self._block(family.frame_id, 2, [0], height, width)
        else:
            self._block(family.frame_id, 2, [int(i * step) for i in range(frames)], height, width)
        self.text(family.frame_id == IMAGE, VIDEO_END)
        return self._item("video", start, **data)

    def _block(self, token, kind, times, height, width):
        block = np.array(list(itertools.product(times, range(height), range(width)))) + self.cursor
        self.columns += block.tolist()
        self.ids += [token] * len(block)
        self.types += [kind] * len(block)
        self.cursor = block.max().item() + 1

    def _item(self, modality, start, **data):
        self.items.append(ropecore.MediaItem(modality, start, len(self.ids) - start, data))
        return self


def random_sample(family, rng, items, *, twins_touch=True):
    """Items of different modalities may touch, and with `twins_touch`, those of the same too."""
    sample, last = Sample(family), None
    for _ in range(items):
        modality = rng.choice(["image", "video"])
        sample.text(rng.randint(modality == last and not twins_touch, 2))
        size = rng.randint(1, 4), rng.randint(1, 4)
        if modality == "image":
            sample.image(*size)
        else:
            sample.video(rng.randint(1, 6), *size, seconds=rng.randint(1, 20) / 8)
        last = modality
    return sample.text(rng.randint(not items, 3))


def random_rows(family, seed, **options):
    """Rows of 0 to 4 items, in any order. Two have no media."""
    rng = random.Random(seed)
    counts = rng.sample([0, 0, 1, 2, 3, 4], 6)
    return [random_sample(family, rng, count, **options) for count in counts]


def flat_media(samples):
    media = {}
    for sample in samples:
        for item in sample.items:
            for name, value in item.data.items():
                media.setdefault(name, []).append(value)
    return media


def padded(samples, left):
    """The processor's outputs for a batch, and the positions that it must get."""
    length = max(len(sample.ids) for sample in samples)
    ids, types, mask = np.zeros((3, len(samples), length), np.int64)
    positions = np.zeros((3, len(samples), length), np.int64)
    for row, sample in enumerate(samples):
        tokens = slice(length - len(sample.ids), None) if left else slice(len(sample.ids))
        ids[row, tokens], types[row, tokens], mask[row, tokens] = sample.ids, sample.types, 1
        positions[:, row, tokens] = sample.positions
    outputs = {"input_ids": ids, "attention_mask": mask, "mm_token_type_ids": types}
    return outputs | flat_media(samples), positions
