"""Times position building beside transformers and diffusers, at growing sizes, and for a step."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from diffusers.models.transformers.transformer_wan import WanRotaryPosEmbed
from transformers import AutoConfig, AutoModel

import ropecore
from ropecore_tools.cli.timing import keep_freed_pages, median_seconds

Call = Callable[[], object]

TYPES = {"image": 1, "video": 2}


class Case(NamedTuple):
    name: str
    model_type: str
    modality: str
    grids: list[list[int]]
    blocks: int  # runs of placeholders, with text between them
    target: float = 0


CASES = [
    Case("one image", "qwen2_5_vl", "image", [[1, 64, 64]], 1, 6),
    Case("64 images", "qwen2_5_vl", "image", [[1, 40, 48]] * 64, 64, 20),
    Case("a timed video", "qwen2_5_vl", "video", [[768, 20, 32]], 1, 80),
    Case("768 frames with timestamps", "qwen3_vl", "video", [[768, 20, 32]], 768, 30),
]


def inputs(case: Case, config: Any) -> dict[str, Any]:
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
    report(
        f"{case.name}, beside transformers", given["input_ids"].numel(), ours, theirs, case.target
    )


def report(name: str, tokens: int, ours: Call, theirs: Call, target: float) -> None:
    seconds = median_seconds({"ours": ours, "theirs": theirs})
    print(
        f"| {name} | {tokens:,} | {seconds['ours'] * 1e6:,.0f} | "
        f"{seconds['theirs'] / seconds['ours']:.1f} | {target} |"
    )


def compare_video() -> None:
    """81 frames at 480p. diffusers builds cos and sin tables for it, in every denoising step."""
    frames, rows, columns = grid = 21, 30, 52
    model = ropecore.load({"_class_name": "WanTransformer3DModel", "attention_head_dim": 128})
    rope = ropecore.Rotary(model.specs["default"])
    stock = WanRotaryPosEmbed(128, (1, 2, 2), max_seq_len=1024)
    ours = partial(model.axial_positions, [grid])
    theirs = partial(stock, torch.empty(1, 0, frames, 2 * rows, 2 * columns))
    for got, table in zip(rope.cos_sin(ours().ids), theirs(), strict=True):
        torch.testing.assert_close(got, table[0, :, 0].float())
    report("Wan's video, beside diffusers", frames * rows * columns, lambda: ours().ids, theirs, 20)


def compare_step(requests: int = 256) -> None:
    model = ropecore.load(AutoConfig.for_model("qwen2_vl"))
    held = [model.positions([1] * length) for length in range(requests)]
    ours = partial(ropecore.step_positions, held, [300] * requests, [301] * requests)

    def slices() -> torch.Tensor:
        return torch.cat([each.slice(300, 301) for each in held], dim=1)

    assert torch.equal(ours(), slices()), "the positions differ"
    report("a decode step, beside a slice for each request", requests, ours, slices, 10)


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
    print("| Prompt | Tokens | µs | Speed-up | Target |\n|---|--:|--:|--:|--:|")
    for case in CASES:
        compare(case)
    compare_video()
    compare_step()
    print("\n| Images | Tokens | ns per token | Peak bytes per token |\n|--:|--:|--:|--:|")
    for images in (100, 1000, 10_000):
        grow(images)
