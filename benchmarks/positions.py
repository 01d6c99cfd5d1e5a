"""Times M-RoPE position building beside transformers' get_rope_index, and at growing sizes."""

import tracemalloc
from functools import partial
from typing import Any, NamedTuple

import torch
from timing import keep_freed_pages, median_seconds
from transformers import AutoConfig, AutoModel

import ropecore

TYPES = {"image": 1, "video": 2}


class Case(NamedTuple):
    name: str
    model_type: str
    modality: str
    grids: list[list[int]]
    blocks: int  # runs of placeholders, with text between them
    target: float | None = None


CASES = [
    Case("one image", "qwen2_5_vl", "image", [[1, 64, 64]], 1, 6),
    Case("64 images", "qwen2_5_vl", "image", [[1, 40, 48]] * 64, 64, 20),
    Case("a timed video", "qwen2_5_vl", "video", [[768, 20, 32]], 1, 80),
    Case("768 frames with timestamps", "qwen3_vl", "video", [[768, 20, 32]], 768, 30),
]


def inputs(case: Case, config: Any) -> dict[str, torch.Tensor]:
    grids = torch.tensor(case.grids)
    block = grids.prod(1).sum() // 4 // case.blocks
    types = torch.tensor([([0] * 8 + [TYPES[case.modality]] * block) * case.blocks + [0] * 8])
    given = {
        "input_ids": torch.where(types > 0, getattr(config, f"{case.modality}_token_id"), 1),
        "mm_token_type_ids": types,
        f"{case.modality}_grid_thw": grids,
    }
    timed = case.modality == "video" and case.blocks == 1
    return given | ({"second_per_grid_ts": torch.tensor([0.5])} if timed else {})


def compare(case: Case) -> None:
    config = AutoConfig.for_model(case.model_type)
    with torch.device("meta"):
        stock = AutoModel.from_config(config)
    given = inputs(case, config)
    ours = partial(ropecore.load(config).batch_positions, **given)
    theirs = partial(stock.get_rope_index, **given)
    assert all(map(torch.equal, ours(), theirs())), "the positions differ"
    seconds = median_seconds({"ours": ours, "theirs": theirs})
    print(
        f"| {case.name} | {given['input_ids'].numel():,} | {seconds['ours'] * 1e6:,.0f} | "
        f"{seconds['theirs'] / seconds['ours']:.1f} | {case.target} |"
    )


def grow(images: int) -> None:
    config = AutoConfig.for_model("qwen2_vl")
    given = inputs(Case("", "qwen2_vl", "image", [[1, 16, 32]] * images, images), config)
    call, tokens = partial(ropecore.load(config).positions, **given), given["input_ids"].numel()
    seconds = median_seconds({"": call})[""]
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"| {images:,} | {tokens:,} | {seconds / tokens * 1e9:.0f} | {peak / tokens:.0f} |")


if __name__ == "__main__":
    keep_freed_pages()
    torch.set_num_threads(1)
    print("| Prompt | Tokens | µs | Speed-up: transformers | Target |\n|---|--:|--:|--:|--:|")
    for case in CASES:
        compare(case)
    print("\n| Images | Tokens | ns per token | Peak bytes per token |\n|--:|--:|--:|--:|")
    for images in (100, 1000, 10_000):
        grow(images)
