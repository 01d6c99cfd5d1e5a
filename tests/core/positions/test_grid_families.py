"""What engines and trainers do with positions, and their faults, for every grid family."""

import dataclasses
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.grid_prompts import (
    IMAGE,
    MERGE,
    Sample,
    each_family,
    flat_media,
    padded,
    random_rows,
    random_sample,
)

from ropecore import PromptError

pytestmark = each_family


@pytest.fixture
def model(family):
    return family.load()


@pytest.fixture
def sample(family):
    """Two images and two videos."""
    first = Sample(family).text(2).image(2, 3).text().video(2, 1, 2)
    return first.text().image(3, 2).text().video(3, 2, 2).text(2)


def test_items_may_touch(family, model):
    sample = Sample(family).image(2, 3).image(1, 2).video(2, 2, 1).video(3, 1, 4).image(4, 1)
    for types in (sample.types, None):
        got = model.positions(sample.ids, mm_token_type_ids=types, **sample.media)
        assert_array_equal(got.ids, sample.positions)
        assert got.delta == sample.delta


def test_spans_in_any_order(family, model):
    """A video is one span, with any timestamps and markers inside it."""
    rng = random.Random(1)
    for _ in range(10):
        sample = random_sample(family, rng, 5)
        ids, delta = model.get_mrope_input_positions(sample.ids, rng.sample(sample.items, 5))
        assert_array_equal(ids, sample.positions)
        assert delta == sample.delta


def test_a_placeholder_outside_the_spans_is_text(family, model):
    sample = Sample(family).text(2, IMAGE).image(2, 2).text(1, family.frame_id).video(2, 1, 2)
    ids, _ = model.get_mrope_input_positions(sample.ids, sample.items)
    assert_array_equal(ids, sample.positions)


def test_pruning_moves_neither_the_kept_tokens_nor_the_decoded_ones(model, sample):
    keep = (np.array(sample.types) != 2) | (np.arange(len(sample.ids)) % 3 == 0)
    kept = keep.sum()
    want = np.hstack([sample.positions[:, keep], np.tile(sample.cursor + np.arange(3), (3, 1))])
    pruned = model.span_positions(sample.ids, sample.items).select(keep)
    assert kept < len(sample.ids)
    assert_array_equal(pruned.slice(0, kept + 3), want)
    assert pruned.delta == sample.cursor - kept


def test_padded_rows_do_not_depend_on_each_other(family, model):
    rows = random_rows(family, 2)
    for order in (rows, rows[::-1]):
        outputs, want = padded(order, left=True)
        ids, deltas = model.batch_positions(**outputs)
        assert_array_equal(ids, want)
        assert deltas[:, 0].tolist() == [row.delta for row in order]


def test_packed_documents_restart(family, model):
    documents = random_rows(family, 3)
    lengths = [len(document.ids) for document in documents]
    tokens = [[token for document in documents for token in document.ids]]
    want = np.hstack([np.vstack([range(len(d.ids)), d.positions]) for d in documents])
    for packing in (
        {"attention_mask": np.repeat(np.arange(len(lengths)) + 1, lengths)[None]},
        {"cu_seqlens": np.cumsum([0, *lengths])},
    ):
        ids, _ = model.batch_positions(tokens, text_row=True, **packing, **flat_media(documents))
        assert_array_equal(ids[:, 0], want)


@pytest.mark.parametrize("typed", [True, False])
def test_every_truncation_that_loses_media_names_an_item(model, sample, typed):
    names = ["image 0", "video 0", "image 1", "video 1"]
    for stop in range(np.flatnonzero(sample.types)[-1] + 1):
        lost = [
            name
            for name, item in zip(names, sample.items, strict=True)
            if any(sample.types[max(stop, item.offset) : item.offset + item.length])
        ]
        types = sample.types[:stop] if typed else None
        with pytest.raises(PromptError, match=f"({'|'.join(lost)}).*truncated"):
            model.positions(sample.ids[:stop], mm_token_type_ids=types, **sample.media)


@pytest.mark.parametrize("modality", ["image", "video"])
def test_missing_and_left_over_grids_are_named(model, sample, modality):
    key = f"{modality}_grid_thw"
    grids = sample.media[key]
    for given, message in [
        (None, f"The {modality}, starting at token .* {key}, which was not given"),
        (grids[:1], f"{modality} 1, starting at token .* {key}, which has 1"),
        (grids + grids[:1], f"{modality} 2 has no tokens: {key} has 3"),
    ]:
        with pytest.raises(PromptError, match=message):
            model.positions(sample.ids, **sample.media | {key: given})


def test_a_grid_from_another_processor_is_named(model, sample):
    grids = [sample.media["image_grid_thw"][0], [1, 3 * MERGE + 1, 2 * MERGE]]
    with pytest.raises(PromptError, match=r"image 1 has the grid .* does not divide"):
        model.positions(sample.ids, **sample.media | {"image_grid_thw": grids})


def test_a_fault_in_a_batch_names_its_row(family, model, sample):
    outputs, _ = padded([Sample(family).text(3), sample], left=False)
    outputs["attention_mask"][1, np.flatnonzero(sample.types)[-1] :] = 0
    with pytest.raises(PromptError, match=r"Row 1: .*video 1"):
        model.batch_positions(**outputs)


@pytest.mark.parametrize("index", range(4))
def test_a_damaged_span_is_named(model, sample, index):
    item = sample.items[index]
    last = np.flatnonzero(sample.types[item.offset : item.offset + item.length])[-1]
    for damage, message in [
        ({"data": {}}, f"The {item.modality}, starting at token"),
        ({"length": last}, f"{item.modality} {index // 2} needs"),
    ]:
        items = [dataclasses.replace(i, **damage) if i is item else i for i in sample.items]
        with pytest.raises(PromptError, match=message):
            model.get_mrope_input_positions(sample.ids, items)
