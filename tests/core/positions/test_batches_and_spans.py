"""What the core does for every family: batches, packing, spans, slices and pruning."""

import itertools
import random
import tracemalloc

import numpy as np
import pytest
import torch
from support.small_configs import IMAGE, TEXT, VIDEO, VISION

import ropecore
from ropecore import MediaItem, PromptError
from ropecore.positions import fill, runs

MODEL = ropecore.load(VISION)
PROMPT = [1, *[IMAGE] * 6, 1]
GRID = {"image_grid_thw": [[1, 4, 6]]}
IDS = [[0, 1, 1, 1, 1, 1, 1, 4], [0, 1, 1, 1, 2, 2, 2, 4], [0, 1, 2, 3, 1, 2, 3, 4]]


def test_a_text_model_has_one_axis():
    model = ropecore.load(TEXT)
    positions = model.positions(PROMPT, pixel_values=object())
    assert positions.ids.tolist() == [list(range(8))] and positions.delta == 0
    ids, deltas = model.batch_positions([[0, 5, 5], [5, 5, 5]], [[0, 1, 1], [1, 2, 2]])
    assert ids.tolist() == [[[0, 0, 1], [0, 0, 1]]] and deltas.tolist() == [[0], [-1]]


@pytest.mark.parametrize("form", [list, np.array, torch.tensor, np.float32])
def test_outputs_come_as_lists_arrays_or_tensors(form):
    positions = MODEL.positions(
        form([PROMPT]),
        attention_mask=form([[1] * 8]),
        image_grid_thw=form([[1, 4, 6]]),
        pixel_values=object(),
    )
    assert positions.ids.tolist() == IDS and positions.ids.dtype == torch.int64
    assert positions.segments == [("text", 0, 1), ("image", 1, 7), ("text", 7, 8)]


def test_token_types_that_contradict_the_ids_are_refused():
    for tokens in ([VIDEO] * 8, [1, *[VIDEO] * 6, 2], [*PROMPT[1:], 2]):
        with pytest.raises(PromptError, match="mm_token_type_ids gives token"):
            MODEL.positions(tokens, mm_token_type_ids=[0, *[1] * 6, 0], **GRID)


def test_an_empty_prompt():
    assert MODEL.positions([]).slice(0, 2).tolist() == [[0, 1]] * 3
    assert MODEL.batch_positions([[5]], [[0]])[0].tolist() == [[[0]]] * 3


def test_positions_are_built_on_the_cpu_whatever_the_default_device():
    with torch.device("meta"):
        assert MODEL.positions(PROMPT, **GRID).slice(0, 8).tolist() == IDS


def test_slices_cover_any_range():
    positions = MODEL.positions(PROMPT, **GRID)
    whole = np.hstack([IDS, [[5, 6, 7]] * 3])
    for stop in range(12):
        for start in range(stop + 1):
            assert positions.slice(start, stop).tolist() == whole[:, start:stop].tolist()
    for start, stop in ((-1, 2), (3, 2)):
        with pytest.raises(PromptError, match="0 <= start <= stop"):
            positions.slice(start, stop)


def test_pruning_keeps_the_next_position():
    positions, keep = MODEL.positions(PROMPT, **GRID), [0, 2, 6]
    for form in (keep, torch.tensor([i in keep for i in range(8)])):
        pruned = positions.select(form)
        assert pruned.slice(0, 4).tolist() == [[0, 1, 1, 5], [0, 1, 2, 5], [0, 2, 3, 5]]
        assert pruned.delta == 2 and pruned.segments == [("text", 0, 1), ("image", 1, 3)]
    for bad in ([1, 0, 1, 1, 1, 1, 1, 1], [True], [8], [-1]):
        with pytest.raises(PromptError, match="keep"):
            positions.select(bad)


def test_packed_rows_by_mask_or_by_cumulative_lengths():
    row = [[1, 1, *PROMPT, 0]]
    want = np.hstack([[[0, 1]] * 4, [range(8), *IDS], [[0]] * 4]).tolist()
    padded = [[1] * 10 + [0]]
    for packing in (
        {"attention_mask": [[1, 1, *[2] * 8, 0]]},
        {"attention_mask": padded, "cu_seqlens": [0, 2, 10]},
        {"attention_mask": padded, "position_ids": [[0, 1, *range(8), 0]]},
        {"attention_mask": padded, "cu_seq_lens_q": torch.tensor([0, 2, 10], dtype=torch.int32)},
    ):
        ids, deltas = MODEL.batch_positions(row, text_row=True, **packing, **GRID)
        assert ids[:, 0].tolist() == want and deltas.tolist() == [[-5]]


@pytest.mark.parametrize("options", [{}, {"return_flash_attn_kwargs": True}])
def test_the_packing_collator_of_transformers(options):
    from transformers import DataCollatorWithFlattening

    packed = DataCollatorWithFlattening(**options)([{"input_ids": [5] * n} for n in (3, 1, 2)])
    assert MODEL.batch_positions(**packed)[0].tolist() == [[[0, 1, 2, 0, 0, 1]]] * 3
    with pytest.raises(PromptError, match="Use batch_positions"):
        MODEL.positions(**packed)


def test_pads_inside_a_row_are_skipped():
    ids, _ = MODEL.batch_positions([[1, 0, *PROMPT[1:]]], [[1, 0, *[1] * 7]], **GRID)
    assert np.delete(ids[:, 0].numpy(), 1, axis=1).tolist() == IDS


def test_spans_come_in_any_order_and_other_tokens_are_text():
    image = MediaItem("image", 1, 6, {"image_grid_thw": [1, 4, 6]})
    video = MediaItem("video", 9, 2, {"video_grid_thw": [2, 2, 2], "second_per_grid_ts": 1.5})
    ids, delta = MODEL.get_mrope_input_positions([*PROMPT, IMAGE, 77, 77], [video, image])
    assert ids.tolist() == np.hstack([IDS, [[5, 6, 9], [5, 6, 6], [5, 6, 6]]]).tolist()
    assert delta == -1


@pytest.mark.parametrize(
    ("tokens", "inputs", "message"),
    [
        (PROMPT[:-2], GRID, "image 0 needs 6 placeholder tokens.*the prompt has 5"),
        ([IMAGE] * 7, GRID, "image 0 needs 6 placeholder tokens.*the prompt has 7"),
        (PROMPT * 2, GRID, "image 1, starting at token 9, needs an entry.*which has 1"),
        (PROMPT, {}, "needs an entry in image_grid_thw, which was not given"),
        (PROMPT, {"image_grid_thw": [[1, 4, 6]] * 2}, "image 1 has no tokens.*2 entries.*uses 1"),
        ([1], {"video_grid_thw": [[1, 2, 2]]}, "video 0 has no tokens"),
        (PROMPT, {"image_grid_thw": [[1, 3, 8]]}, "image 0 has the grid 1x3x8.*does not divide"),
        (PROMPT, {"image_grid_thw": [[2**40] * 3]}, "image 0 needs 3323069989462289682259517"),
        (PROMPT, {"image_grid_thw": [[1, -4, -6]]}, "at least 1"),
        (PROMPT, {"image_grid_thw": [[4, 6]]}, "a row of 3"),
        (PROMPT, {"image_grid_thw": [[1, 4.5, 6]]}, "whole numbers"),
        (PROMPT, {"image_grid_thw": [[1, 4, 6], [1]]}, "rectangular"),
        (PROMPT, GRID | {"mm_token_type_ids": [0]}, r"\[1\], but input_ids has \[8\]"),
        ([1], {"mm_token_type_ids": [3]}, "has the type 3"),
        ([0, 1], {"attention_mask": [0, 1]}, "Use batch_positions"),
        ([PROMPT] * 2, GRID, "use batch_positions"),
        ("a cat", {}, "must hold numbers"),
        ([VIDEO], {"video_grid_thw": [[1, 2, 2]], "second_per_grid_ts": [np.nan]}, "video 0 has"),
    ],
)
def test_a_prompt_that_disagrees_with_itself(tokens, inputs, message):
    with pytest.raises(PromptError, match=message):
        MODEL.positions(tokens, **inputs)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (GRID, "Row 1: image 1"),
        ({"attention_mask": [[1, 2, 1, 1, 1, 1, 1, 1]] * 2}, "each in one piece"),
        ({"attention_mask": [[1] * 8]}, "attention_mask has the shape"),
        ({"cu_seqlens": [0, 3, 16]}, "hold the end of each row"),
        (
            {"cu_seqlen": [0, 8, 16], "image_grid_thw": [[1, 4, 6]] * 2},
            "'cu_seqlen' would move no position",
        ),
        ({"cu_seqlens": 3}, "must rise from 0 to 16"),
        ({"cu_seqlens": []}, "must rise from 0 to 16"),
        ({"cu_seqlens": [0, 3, 8, 16]} | GRID, "Row 0, document 0: image 0 needs 6"),
    ],
)
def test_a_batch_that_disagrees_with_itself(inputs, message):
    with pytest.raises(PromptError, match=message):
        MODEL.batch_positions([PROMPT] * 2, **inputs)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([MediaItem("image", 1, 6, GRID), MediaItem("image", 6, 1, GRID)], "overlaps"),
        ([MediaItem("image", 3, 6, GRID)], "outside the prompt's 8 tokens"),
        ([MediaItem("image", 1, 5, GRID)], "needs 6 placeholder tokens"),
        ([MediaItem("image", 1, 6)], "needs an entry in image_grid_thw"),
        ([MediaItem("audio", 1, 6)], "takes only image, video"),
        ([("image", 1, 6)], "must be a MediaItem"),
    ],
)
def test_spans_that_disagree_with_the_prompt(items, message):
    with pytest.raises(PromptError, match=message):
        MODEL.get_mrope_input_positions(PROMPT, items)


@pytest.mark.parametrize("in_c", [True, False])
def test_random_prompts_match_a_token_by_token_loop(in_c, monkeypatch):
    if not in_c:
        monkeypatch.setattr(fill, "load_extension", lambda: None)
        monkeypatch.setattr(runs, "load_extension", lambda: None)
    rng = random.Random(0)
    for _ in range(100):
        tokens, want, grids, seconds, cursor = [], [], [], [], 0
        for _ in range(rng.randint(1, 5)):
            for _ in range(rng.randint(0, 3)):
                tokens.append(1)
                want.append([cursor] * 3)
                cursor += 1
            shape = [rng.randint(1, 4), rng.randint(1, 3), rng.randint(1, 20)]
            grids.append([shape[0], 2 * shape[1], 2 * shape[2]])
            seconds.append(rng.choice([0.25, 0.75, 8]))
            block = [(int(t * 2 * seconds[-1]), h, w) for t, h, w in np.ndindex(*shape)]
            tokens += [VIDEO] * len(block)
            want += (np.array(block) + cursor).tolist()
            cursor += np.max(block) + 1
        given = {"video_grid_thw": grids, "second_per_grid_ts": seconds}
        for types in (None, [2 * (token == VIDEO) for token in tokens]):
            got = MODEL.positions(tokens, mm_token_type_ids=types, **given)
            assert got.ids.T.tolist() == want and got.next_position == cursor


def test_runs_of_any_length_are_found_in_any_array():
    rng = random.Random(0)
    lengths = [size + off for size in (1, 8, 64, 512, 4096, 8192) for off in (0, 1, 2)]
    for _ in range(20):
        codes = np.repeat(rng.choices([0, 1, 2, -1], k=6), rng.choices(lengths, k=6))
        want, start = [], 0
        for code, group in itertools.groupby(codes.tolist()):
            want.append((code, start, start := start + len(list(group))))
        for form in (codes, codes.astype(np.int8), codes.repeat(2)[::2]):
            assert runs.find_runs(form) == [run for run in want if run[0]]


def test_memory_stays_near_the_result_for_10000_images_and_1_3_million_tokens():
    tokens = np.tile([1, 1, *[IMAGE] * 128], 10_000)
    grids = np.tile([1, 16, 32], (10_000, 1))
    MODEL.positions([1])
    tracemalloc.start()
    positions = MODEL.positions(tokens, image_grid_thw=grids)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert positions.next_position == 10_000 * (2 + 16)
    assert peak < 1.3 * positions.ids.nbytes
