"""Random prompts for the families with position rules of their own, as their processors write."""

from collections import defaultdict
from functools import partial

import numpy as np

from ropecore import MediaItem

TYPES = {"image": 1, "video": 2, "audio": 3}


class Draft:
    """A prompt, with its outputs both as flat lists and as an engine's spans."""

    def __init__(self, rng):
        self.rng = rng
        self.ids, self.types, self.items = [], [], []
        self.outputs = defaultdict(list)

    def size(self, most, least=1):
        return int(self.rng.integers(least, most + 1))

    def add(self, *ids, modality=None):
        self.ids += ids
        self.types += [TYPES.get(modality, 0)] * len(ids)

    def text(self, least=0):
        self.add(*self.rng.integers(1000, 2000, self.size(9, least)).tolist())

    def item(self, modality, start, **data):
        """Declare the tokens from `start` on as one item. Each value is a list of entries."""
        self.items.append(MediaItem(modality, start, len(self.ids) - start, data))
        for name, entries in data.items():
            self.outputs[name] += entries

    def block(self, modality, token, count, **data):
        start = len(self.ids)
        self.add(*[token] * count, modality=modality)
        self.item(modality, start, **data)

    def inputs(self):
        return {**self.outputs, "mm_token_type_ids": self.types}


def forwarded(inputs):
    """What the Omni models' forward pass makes of these outputs before it asks for positions."""
    found = {"second_per_grids": inputs.get("video_second_per_grid")}
    if inputs.get("feature_attention_mask") is not None:
        found["audio_seqlens"] = np.sum(inputs["feature_attention_mask"], axis=-1)
    return found | inputs


def padded(drafts, left):
    """The drafts as a batch, with flat media lists."""
    width = max(len(draft.ids) for draft in drafts)

    def rows(values):
        return np.array([np.pad(v, (width - len(v), 0)[:: 1 if left else -1]) for v in values])

    batch = defaultdict(list)
    for draft in drafts:
        for name, entries in draft.outputs.items():
            batch[name] += entries
    return dict(
        batch,
        input_ids=rows([draft.ids for draft in drafts]),
        mm_token_type_ids=rows([draft.types for draft in drafts]),
        attention_mask=rows([[1] * len(draft.ids) for draft in drafts]),
    )


def omni(version, sound, draft, count):
    """`sound` is the share of the videos that have it."""
    tokens = {"image": 151655, "video": 151656, "audio": 151646}
    for _ in range(count):
        draft.text()
        modality = draft.rng.choice(["image", "video", "video", "audio"]).item()
        frames = draft.size(7) if modality == "video" else 1
        height, width = draft.size(4), draft.size(4)
        length = draft.size(700, 9)
        heard = _audio_tokens(version, length)
        if modality == "audio":
            draft.add(151647)
            draft.block("audio", tokens["audio"], heard, audio_seqlens=[length])
            draft.add(151648)
            continue
        data = {f"{modality}_grid_thw": [[frames, 2 * height, 2 * width]]}
        draft.add(151652)
        if modality == "video" and draft.rng.random() < sound:
            seconds = draft.rng.choice([0.3, 0.5, 0.7, 1.0, 2.0, 5.0]).item()
            draft.add(151647)
            start = len(draft.ids)
            for name in _turns(version, frames, height * width, seconds, heard):
                draft.add(tokens[name], modality=name)
            draft.item("video", start, **data, video_second_per_grid=[seconds])
            draft.item("audio", start, audio_seqlens=[length])
            draft.add(151648)
        else:
            if modality == "video":
                data["video_second_per_grid"] = [draft.rng.uniform(0.01, 3)]
            draft.block(modality, tokens[modality], frames * height * width, **data)
        draft.add(151653)
    draft.text(least=not count)


def _audio_tokens(version, length):
    if version == 2.5:
        return ((length - 1) // 2 - 1) // 2 + 1
    return length // 100 * 13 + len(range(0, length % 100, 8))


def _turns(version, frames, area, seconds, heard):
    rate = 25 if version == 2.5 else 13
    times = np.repeat(np.arange(frames, dtype="f") * np.float32(seconds) * np.float32(rate), area)
    video, audio = times.tolist(), list(range(heard))
    if version == 2.5:  # Chunks of two seconds, of which a token opens at most one.
        video = [0]
        for time in times[1:]:
            video.append(video[-1] + (time // 50 > video[-1]))
        audio = [time // 50 for time in audio]
    turns = sorted([(at, 0, "video") for at in video] + [(at, 1, "audio") for at in audio])
    return [name for _, _, name in turns]


def hunyuan_vl(draft, count):
    for _ in range(count):
        draft.text()
        height, width = draft.size(5), draft.size(5)
        tokens = height * (width + 1) + 2 * draft.size(1, 0)
        draft.add(120118)
        draft.block("image", 120120, tokens, image_grid_thw=[[1, 2 * height, 2 * width]])
        draft.add(120119)
    draft.text(least=not count)


def minicpmv(draft, count):
    for _ in range(count):
        draft.text()
        modality, token, key = [
            ("image", 50, "target_sizes"),
            ("video", 51, "target_sizes_videos"),
        ][draft.size(1, 0)]
        start, sizes = len(draft.ids), []
        for _ in range(draft.size(3) if modality == "video" else 1):
            thumbnail, tile = [(draft.size(most), draft.size(most)) for most in (7, 3)]
            crops = [([60], thumbnail, 61)]
            columns = draft.size(3)
            for index in range(draft.size(3, 0) * columns):
                crops.append(([198, 62] if index and not index % columns else [62], tile, 63))
            for openers, (height, width), closer in crops:
                draft.add(*openers)
                draft.add(*[token] * (height * width), modality=modality)
                draft.add(closer)
                sizes.append([4 * height, 4 * width])
        draft.item(modality, start, **{key: sizes})
        draft.add(*[198] * draft.size(2, 0))
    draft.text(least=not count)


def glm_image(draft, count):
    for _ in range(count - 1):
        draft.text()
        height, width = draft.size(5), draft.size(5)
        draft.add(16384)
        draft.block("image", 167855, height * width, image_grid_thw=[[1, height, width]])
        draft.add(16385)
    draft.text(least=1)
    if count:
        draft.add(16384)
        targets = [[1, draft.size(5), draft.size(5)] for _ in range(2 if count == 1 else 1)]
        draft.item("image", len(draft.ids), image_grid_thw=targets)
    draft.outputs["images_per_sample"].append(len(draft.outputs.get("image_grid_thw", ())))


def neomme(draft, count):
    if not count:
        return draft.text(least=1)
    height, width = draft.size(6), draft.size(6)
    draft.add(5)
    draft.add(6, modality="image")
    for _ in range(height):
        draft.add(*[6] * width, modality="image")
        draft.add(8)
    draft.item("image", 1, image_grid_hw=[[height, width]])


def _text(**rope):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    rope |= {"rope_type": "default", "rope_theta": 1e4}
    return {**sizes, "num_hidden_layers": 4, "rope_parameters": rope}


def _omni_config(model_type, rate):
    thinker = {
        "text_config": _text(mrope_section=[4, 2, 2]),
        "vision_config": {"depth": 1},
        "audio_config": {"encoder_layers": 1},
        "vision_start_token_id": 151652,
        "position_id_per_seconds": rate,
    }
    return {"model_type": model_type, "thinker_config": thinker}


CONFIGS = {
    "qwen2_5_omni": _omni_config("qwen2_5_omni", 25),
    "qwen3_omni_moe": _omni_config("qwen3_omni_moe", 13),
    "hunyuan_vl": {"model_type": "hunyuan_vl", "text_config": _text(mrope_section=[2, 2, 2, 2])},
    "minicpmv4_7": {
        "model_type": "minicpmv4_7",
        "text_config": _text(mrope_section=[4, 2, 2], partial_rotary_factor=1.0),
        "image_token_id": 50,
        "video_token_id": 51,
        "image_start_id": 60,
        "image_end_id": 61,
        "slice_start_id": 62,
        "slice_end_id": 63,
        "newline_id": 198,
    },
    "glm_image": {"model_type": "glm_image", "text_config": _text(mrope_section=[4, 2, 2])},
    "neomme": {"model_type": "neomme"},
}
_WRITERS = {
    "hunyuan_vl": hunyuan_vl,
    "minicpmv4_7": minicpmv,
    "glm_image": glm_image,
    "neomme": neomme,
}


def drafts(family, seed, number, sound=0.5):
    """Prompts of 0 to 4 items."""
    write = _WRITERS.get(family) or partial(omni, 2.5 if family == "qwen2_5_omni" else 3, sound)
    rng = np.random.default_rng(seed)
    made = [Draft(rng) for _ in range(number)]
    for index, draft in enumerate(made):
        write(draft, (index + 1) % 5)
    return made
