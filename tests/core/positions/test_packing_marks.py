"""Packing in each form that trainers use, and what else a call may get wrong in silence."""

import itertools
import random
import warnings

import numpy as np
import pytest
import torch
from support.small_configs import IMAGE, TEXT, VIDEO, VISION

import ropecore
from ropecore import PromptError
from ropecore.positions import runs

MODEL, TEXT_MODEL = ropecore.load(VISION), ropecore.load(TEXT)
GRID = [1, 4, 4]


def random_batch(rng):
    """Padded rows of documents, and their four rows of positions, from each document alone."""
    rows = [
        [
            [1] * rng.randint(1, 3) + [*[IMAGE] * 4, 1] * rng.randint(0, 1)
            for _ in range(rng.randint(1, 3))
        ]
        for _ in range(rng.randint(1, 4))
    ]
    width = max(sum(map(len, row)) for row in rows) + rng.randint(0, 2)
    tokens, numbers = np.zeros((2, len(rows), width), int)
    want = np.zeros((4, len(rows), width), int)
    for i, row in enumerate(rows):
        at = rng.choice([0, width - sum(map(len, row))])
        for number, document in enumerate(row, 1):
            own = slice(at, at := at + len(document))
            tokens[i, own], numbers[i, own], want[0, i, own] = (
                document,
                number,
                range(len(document)),
            )
            want[1:, i, own] = MODEL.positions(document, **grids(document)).ids
    return tokens, numbers, [[len(document) for document in row] for row in rows], want


def grids(tokens):
    return {"image_grid_thw": [GRID] * (np.count_nonzero(np.equal(tokens, IMAGE)) // 4)}


@pytest.mark.parametrize("seed", range(30))
def test_every_mark_gives_the_positions_of_the_separate_documents(seed):
    tokens, numbers, lengths, want = random_batch(random.Random(seed))
    bounds = [0, *itertools.accumulate(itertools.chain(*lengths))]
    forms = [
        {"cu_seqlens": bounds},
        {"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds},
        {"seq_lengths": lengths},
        {"seq_idx": torch.tensor(numbers - 1, dtype=torch.int32)},
        {"position_ids": want[0]},
        {"position_ids": want[:1]},
        {"position_ids": want},
        {"position_ids": want.astype(np.float32)},
        {"position_ids": want[[0, 0, 0]]},
        {"position_ids": want[1:], "cu_seqlens": bounds},
        {"position_ids": np.arange(tokens.shape[1]), "seq_idx": numbers},
        {"position_ids": want, "seq_idx": numbers, "cu_seqlens": bounds, "seq_lens": lengths},
    ]
    _, want_deltas = MODEL.batch_positions(tokens, numbers, **grids(tokens))
    for marks in forms:
        got = MODEL.batch_positions(tokens, numbers > 0, text_row=True, **marks, **grids(tokens))
        assert got[0].tolist() == want.tolist(), marks
        assert torch.equal(got[1], want_deltas)


@pytest.mark.parametrize(
    "counts", [[2, 3, 4, 0, 1, 2, 3], [5, 6, 7], [9, 0, 0, 1], [0, 1, 7, 8], [1, 2, 0, 1, 2, 0]]
)
def test_counts_may_start_inside_a_document(counts):
    for model in (MODEL, TEXT_MODEL):
        ids, deltas = model.batch_positions(
            [[5] * len(counts)], position_ids=[counts], text_row=True
        )
        assert ids[:, 0].tolist() == [counts] * (model.num_axes + 1)
        assert deltas.item() + len(counts) == counts[-1] + 1


def test_one_sequence_goes_on_from_its_first_count_with_its_images():
    got = MODEL.positions([1, *[IMAGE] * 4], position_ids=range(10, 15), image_grid_thw=[GRID])
    assert got.slice(0, 6)[2].tolist() == [10, 11, 12, 11, 12, 13]


@pytest.mark.parametrize("text_row", [True, False])
def test_our_output_cut_after_an_image_is_followed_on_its_axes(text_row):
    row = [1, *[IMAGE] * 4, 1, 1, *[IMAGE] * 4, 1]
    whole, delta = MODEL.batch_positions([row], image_grid_thw=[GRID] * 2, text_row=text_row)
    rest, rest_delta = MODEL.batch_positions(
        [row[6:]], position_ids=whole[..., 6:], image_grid_thw=[GRID], text_row=text_row
    )
    assert rest[-1, 0].tolist() == [4, 5, 6, 5, 6, 7]
    assert torch.equal(rest, whole[..., 6:]) and rest_delta == delta + 6


def test_axes_that_were_counted_across_documents_yield_to_the_text_row():
    marks = [[[0, 1, 0, 1]], *[[[0, 1, 2, 3]]] * 3]
    ids, _ = MODEL.batch_positions([[5] * 4], position_ids=marks)
    assert ids[:, 0].tolist() == [[0, 1, 0, 1]] * 3


def test_documents_that_all_start_from_the_collators_first_position_are_whole():
    ids, _ = TEXT_MODEL.batch_positions([[5] * 5], position_ids=[[2, 3, 4, 2, 3]])
    assert ids.tolist() == [[[0, 1, 2, 0, 1]]]
    ids, _ = TEXT_MODEL.batch_positions([[5] * 2] * 2, position_ids=[[2, 3]])
    assert ids.tolist() == [[[2, 3], [2, 3]]]


def test_the_axes_of_one_document_mark_nothing():
    inputs = {"input_ids": [1, *[IMAGE] * 4, 1], "image_grid_thw": [GRID]}
    ids = MODEL.positions(**inputs).ids
    assert torch.equal(MODEL.positions(**inputs, position_ids=ids).ids, ids)


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"position_ids": [[0, 1, 0]]}, r"shape \[1, 3\], but input_ids has \[1, 4\]"),
        ({"position_ids": np.zeros((2, 1, 4))}, "the 4 rows of text_row=True"),
        ({"position_ids": np.zeros((1, 1, 1, 4))}, "position_ids has the shape"),
        ({"position_ids": 3}, "position_ids has the shape"),
        ({"position_ids": [[0, 0.5, 1, 2]]}, "must count tokens"),
        ({"position_ids": [[-1, 0, 1, 2]]}, "must count tokens"),
        ({"position_ids": [[0, np.nan, 1, 2]]}, "finite"),
        ({"position_ids": [[[0, 1, 0, 1]], [[0, 1, 0, 1]], [[0, 2, 0, 2]]]}, "return to 0"),
        ({"seq_idx": [[0, 0, 1]]}, "seq_idx has the shape"),
        ({"seq_idx": [[0, 1, 0, 0]]}, "document 0 in two pieces"),
        ({"seq_lengths": [2, 1]}, r"running sum of seq_lengths is \[0, 2, 3\]"),
        ({"seq_idx": [[0, 1, 1, 1]], "position_ids": [[0, 1, 0, 1]]}, "disagree"),
        ({"cu_seqlens": [0, 4], "position_ids": [[0, 1, 0, 1]]}, r"disagree.*\[0\] and \[0, 2\]"),
    ],
)
def test_marks_that_do_not_fit_are_refused(marks, message):
    for call in (MODEL.batch_positions, MODEL.positions):
        with pytest.raises(PromptError, match=message):
            call([[5] * 4], **marks)


@pytest.mark.parametrize(
    "marks", [{"seq_idx": [0, 0, 1]}, {"position_ids": [4, 0, 1]}, {"seq_lens": [1, 2]}]
)
def test_positions_takes_no_packed_row(marks):
    with pytest.raises(PromptError, match="Use batch_positions"):
        MODEL.positions([5] * 3, **marks)


@pytest.mark.parametrize(
    "name",
    [
        "start",
        "offset",
        "start_pos",
        "position_offset",
        "past_length",
        "past_key_values_length",
        "cache_position",
        "rope_deltas",
        "positions",
        "input_pos",
        "num_computed_tokens",
        "document_ids",
        "packed_seq_lens",
        "attn_mask",
        "startPos",
        "context_len",
        "seq_id",
        "decoder_segment_ids",
        "decoder_positions",
        "inputs_segmentation",
        "packed_seq_params",
        "attention_mask_in_length",
        "cumulative_lengths",
    ],
)
def test_a_keyword_that_was_meant_to_move_positions_is_refused(name):
    for call in (MODEL.positions, MODEL.batch_positions, TEXT_MODEL.positions):
        with pytest.raises(PromptError, match=f"'{name}' would move no position"):
            call([[5, 5]], **{name: [[1, 2]]})


def test_a_suspect_keyword_that_moves_nothing_is_accepted():
    given = {"start": 0, "padding_mask": [[1] * 9], "max_seqlen": 2, "chunk_sample_lengths": [7]}
    assert MODEL.positions([5, 5], **given).ids[0].tolist() == [0, 1]


@pytest.mark.parametrize("name", ["cu_seqlens_q", "cu_seq_lens_k", "cu_seqlens_kv_padded"])
def test_bounds_under_another_librarys_name_are_followed_and_must_agree(name):
    row, bounds = [[5] * 4], {name: [0, 1, 4]}
    ids, _ = MODEL.batch_positions(row, position_ids=[[0, 1, 2, 3]], **bounds)
    assert ids[0, 0].tolist() == [0, 0, 1, 2]
    with pytest.raises(PromptError, match="disagree"):
        MODEL.batch_positions(row, cu_seqlens=[0, 2, 4], **bounds)


def test_a_processors_other_outputs_and_a_plugins_own_options_are_silent():
    class Plugin:
        @ropecore.hookimpl
        def rope_config(self):
            return ropecore.RopeLayout.uniform(MODEL.rotary().spec)

        @ropecore.hookimpl
        def mrope_input_positions(self, prompt):
            builder = ropecore.PositionBuilder(prompt)
            builder.cursor = prompt.option("start")
            return builder.build()

    ropecore.registry.register(Plugin(), "with_start")
    model = ropecore.load({"model_type": "with_start"})
    ropecore.registry.unregister("with_start")
    others = "offset_mapping image_position_ids audio_seqlens shift_labels token_type_ids length"
    with warnings.catch_warnings(action="error"):
        got = model.positions(
            [5], start=7, past_key_values=None, **dict.fromkeys(others.split(), 1)
        )
    assert got.ids[0].tolist() == [7]


@pytest.mark.parametrize("in_c", [True, False])
@pytest.mark.parametrize(
    ("tokens", "at"),
    [
        ([1, 1, *[IMAGE] * 4, 1], 1),
        ([*[IMAGE] * 4, 1, 1, 1], 0),
        ([1, *[IMAGE] * 3, 1, 1, 1], 4),
        ([1, *[VIDEO] * 4, 1, 1], 1),
        ([1, *[IMAGE] * 4, 1, VIDEO], 6),
        ([1, IMAGE, IMAGE, 1, IMAGE, 1, 1], 3),
        ([1, 1, IMAGE, IMAGE, 1, 1, 1], 1),
        ([1, *[IMAGE] * 4, 1, 1], None),
        ([1, *[77] * 4, 1, 1], None),
    ],
)
def test_token_types_that_contradict_the_placeholders_are_refused(tokens, at, in_c, monkeypatch):
    if not in_c:
        monkeypatch.setattr(runs, "load_extension", lambda: None)
    inputs = {"mm_token_type_ids": [0, 1, 1, 1, 1, 0, 0], "image_grid_thw": [GRID]}
    if at is None:
        assert MODEL.positions(tokens, **inputs).ids[2].tolist() == [0, 1, 2, 1, 2, 3, 4]
    else:
        with pytest.raises(PromptError, match=f"gives token {at} "):
            MODEL.positions(tokens, **inputs)


def test_a_contradiction_deep_inside_a_long_item_is_refused():
    tokens = [IMAGE] * 10_000
    tokens[7000] = 1
    inputs = {"mm_token_type_ids": [1] * 10_000, "image_grid_thw": [[1, 200, 200]]}
    with pytest.raises(PromptError, match="gives token 7000 "):
        MODEL.positions(tokens, **inputs)


IMAGE_ROW = [1, *[IMAGE] * 4, 1, 1]
IMAGE_AXES = torch.tensor([[0, 1, 1, 1, 1, 3, 4], [0, 1, 1, 2, 2, 3, 4], [0, 1, 2, 1, 2, 3, 4]])


@pytest.mark.parametrize("text_row", [False, True])
def test_axes_that_hide_a_restart_or_a_gap_are_refused(text_row):
    restarts = torch.cat([IMAGE_AXES + 1] * 2, dim=1)
    jumps = torch.cat([IMAGE_AXES, IMAGE_AXES + 100], dim=1)
    for axes in (restarts, jumps):
        given = torch.cat([torch.arange(14)[None], axes]) if text_row else axes
        with pytest.raises(PromptError, match="position_ids put token 7 at"):
            MODEL.positions(IMAGE_ROW * 2, position_ids=given, image_grid_thw=[GRID] * 2)


def test_axes_that_start_late_are_followed_beside_a_plain_text_row():
    given = torch.cat([torch.arange(7)[None], IMAGE_AXES + 50])[:, None]
    ids, _ = MODEL.batch_positions([IMAGE_ROW], position_ids=given, image_grid_thw=[GRID])
    assert torch.equal(ids[:, 0], IMAGE_AXES + 50)


@pytest.mark.parametrize(
    "name",
    ["attn_mask_startend_row_indices", "subsegment_ids", "qo_indptr", "actual_seq_qlen", "seq_len"],
)
def test_marks_in_further_libraries_names_are_refused(name):
    with pytest.raises(PromptError, match=name):
        TEXT_MODEL.batch_positions([[1] * 6], **{name: torch.tensor([2, 6])})


def test_keywords_that_say_nothing_new_are_accepted():
    ragged = [torch.ones(1, 4), torch.ones(1, 5)]
    assert len(TEXT_MODEL.positions([1, 1], seq_len=2, padding_mask=ragged)) == 2


def test_bounds_may_have_a_batch_of_one():
    ids, _ = TEXT_MODEL.batch_positions([[1] * 4], cu_seqlens=[[0, 1, 4]])
    assert ids.flatten().tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("shape", "marks"),
    [
        ((2**31, 0), {}),
        ((1, 2**17), {"position_ids": np.zeros((1, 2**17), int)}),
        ((1, 2**17), {"attention_mask": np.arange(1, 2**17 + 1)[None]}),
        ((1, 1), {"cu_seqlens": np.broadcast_to(0, 2**33)}),
        ((1, 1), {"seq_lens": np.broadcast_to(0, 2**33)}),
    ],
)
def test_too_many_documents_are_refused(shape, marks):
    with pytest.raises(PromptError, match="the limit is"):
        TEXT_MODEL.batch_positions(np.ones(shape, int), **marks)
