"""Prompts with media, and the positions that the engines' own code gives them."""

from dataclasses import dataclass
from types import SimpleNamespace

import torch

from ropecore import MediaItem

TEXT = 7


@dataclass(frozen=True)
class Style:
    """How a model's processor writes images and videos into a prompt."""

    image: int
    video: int | None
    merge: int
    per_frame: bool = False
    extra_columns: int = 0
    start: tuple = ()
    end: tuple = ()
    video_start: tuple = ()
    video_end: tuple = ()
    token_for_each_frame: bool = False

    def prompt(self, parts):
        """Numbers are runs of text, and triples are grids in tokens. Several frames are a video."""
        ids, items = [], []
        for part in parts:
            if isinstance(part, int):
                ids += [TEXT] * part
            else:
                self._append(ids, items, *part)
        return Prompt(ids, items)

    def _append(self, ids, items, frames, rows, columns):
        is_video = frames > 1 and self.video is not None
        modality, token, frames = (
            ("video", self.video, frames) if is_video else ("image", self.image, 1)
        )
        frame = [token] * (
            1 if self.token_for_each_frame else rows * (columns + self.extra_columns)
        )
        if is_video and self.per_frame:
            before, after = self.video_start, self.video_end
            body = [TEXT, *self.start, *frame, *self.end] * frames
        else:
            before = (is_video and self.video_start) or self.start
            body, after = frame * frames, self.end
        key = "grid_thw" if self.token_for_each_frame else f"{modality}_grid_thw"
        grid = [frames, rows * self.merge, columns * self.merge]
        items.append(MediaItem(modality, len(ids) + len(before), len(body), {key: [grid]}))
        ids += [*before, *body, *after]


@dataclass(frozen=True)
class Prompt:
    ids: list
    items: list

    def outputs(self):
        """The items' grids, as flat processor outputs."""
        flat = {}
        for item in self.items:
            for key, grids in item.data.items():
                flat[key] = flat.get(key, []) + grids
        return flat


def random_parts(rng):
    """Items may touch, and stand at either end. Their sides often exceed the text before them."""
    parts = [rng.randrange(3)]
    for _ in range(rng.randrange(5)):
        grid = rng.choice([1, 1, 2, 5]), rng.randint(1, 9), rng.randint(1, 9)
        parts += [grid, rng.choice([0, 1, 4])]
    return parts if len(parts) > 1 else [5]


def style_of(case, model):
    """With the token ids and the merge size that the engine's config has."""
    config, name = model.config, case.architecture
    merge = getattr(config.vision_config, "spatial_merge_size", None)
    if name.startswith("Isaac"):  # vLLM asks the tokenizer for <|image_pad|>.
        merge = config.vision_config.pixel_shuffle_scale_factor
        return Style(case.config.get("image_token_id", 151655), None, merge)
    if name.startswith("OpenCUA"):
        return Style(getattr(config, "media_placeholder_token_id", 151664), None, merge)
    if name.startswith("BailingMM"):
        text = config.llm_config
        per_frame = text.use_interleaved_frame_timestamp
        starts = {"start": (text.image_start_token,), "video_start": (text.video_start_token,)}
        return Style(text.image_patch_token, text.video_patch_token, merge, per_frame, **starts)
    if name.startswith("MossVL"):
        return Style(config.image_token_id, config.image_token_id, merge, token_for_each_frame=True)
    ids = config.image_token_id, None if name.startswith("ClefOmni") else config.video_token_id
    if name.startswith("HYV4"):
        marks = [f"{kind}_{side}" for kind in ("image", "video") for side in ("start", "end")]
        return Style(*ids, merge, True, 1, *((getattr(config, f"{m}_token_id"),) for m in marks))
    start, end = (config.vision_start_token_id,), (getattr(config, "vision_end_token_id", TEXT),)
    if name.startswith("Bailing") and case.engine == "sglang":
        per_frame = getattr(config.text_config, "use_interleaved_frame_timestamp", False)
        return Style(*ids, merge, per_frame, 0, start, end, (config.video_start_token_id,))
    return Style(*ids, merge, not name.startswith("JinaVL"), 0, start, end)


def engine_positions(case, model, prompt):
    """`(positions [axes, T], delta)`. The delta is None where it is known to be wrong."""
    if case.engine == "vllm":
        features = [_feature(prompt, item) for item in prompt.items]
        ids, delta = model.get_mrope_input_positions(prompt.ids, features)
        return ids, None if case.architecture.startswith("Isaac") else int(delta)
    if case.architecture.startswith("MossVL"):
        return moss_positions(model.config, prompt)[:2]
    from sglang.srt.layers.rotary_embedding.bailing_mrope import BailingMRotaryEmbedding

    grids = [prompt.outputs().get(f"{modality}_grid_thw") for modality in ("image", "video")]
    place = BailingMRotaryEmbedding.bailing_3drope_get_input_positions_tensor
    ids, delta = place(torch.tensor(prompt.ids), model.config, *grids)
    return ids[:, 0], delta.item()


def moss_positions(config, prompt):
    """The prompt's positions, its delta, and the positions of the cross-attention's keys."""
    from sglang.srt.multimodal.processors.moss_vl import MossVLImageProcessor

    processor = object.__new__(MossVLImageProcessor)
    vars(processor).update(
        hf_config=config, image_token_id=config.image_token_id, vision_seq_pad_multiple=1
    )
    grids = prompt.outputs().get("grid_thw")
    ids, delta, keys, _ = processor._compute_position_metadata(
        torch.tensor([prompt.ids]), None, grids, None
    )
    return ids[:, 0], delta.item(), None if keys is None else keys[:, 0]


def page_positions(section, input_ids):
    """Unlimited-OCR-2's two axes, as vLLM's attention makes them from its hook's four rows."""
    from vllm.model_executor.layers.dash_attention import prompt_page_positions

    token, page, pages, _ = prompt_page_positions(input_ids, section)
    page = torch.minimum(page, pages)
    modulus = section.get("sparse_rope_page_mod")
    return torch.stack([token, page % modulus if modulus else page])


def _feature(prompt, item):
    from vllm.multimodal.inputs import PlaceholderRange

    ids = torch.tensor(prompt.ids[item.offset : item.offset + item.length])
    placeholder = prompt.ids[item.offset + 2 * (ids[0].item() == TEXT)]  # past a frame's timestamp
    mask = ids == placeholder
    span = PlaceholderRange(item.offset, item.length, None if mask.all() else mask)
    data = {key: SimpleNamespace(data=torch.tensor(grid)) for key, (grid,) in item.data.items()}
    return SimpleNamespace(modality=item.modality, mm_position=span, data=data)
