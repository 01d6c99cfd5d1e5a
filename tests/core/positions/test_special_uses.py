"""What engines and trainers do with positions, for the families with rules of their own."""

import random

import numpy as np
import pytest
import torch
from support.special_prompts import CONFIGS, drafts, padded

import ropecore
from ropecore import PromptError


@pytest.fixture(params=CONFIGS)
def family(request):
    return request.param


@pytest.fixture
def model(family):
    return ropecore.load(CONFIGS[family])


@pytest.fixture
def prompts(family, model):
    return [(d, model.positions(d.ids, **d.outputs)) for d in drafts(family, 7, 30)]


def test_decoding_agrees_with_a_longer_prefill(model, prompts):
    for draft, whole in prompts:
        for count in (1, 60):
            longer = model.positions(draft.ids + [1000] * count, **draft.outputs)
            assert torch.equal(longer.slice(0, len(whole) + 70), whole.slice(0, len(whole) + 70))


def test_spans_in_any_order(model, prompts):
    shuffler = random.Random(0)
    for draft, whole in prompts:
        items = shuffler.sample(draft.items, len(draft.items))
        ids, delta = model.get_mrope_input_positions(draft.ids, items)
        assert torch.equal(ids, whole.ids)
        assert delta == whole.delta


@pytest.mark.parametrize("left", [False, True])
def test_padded_rows_are_as_they_are_alone(model, prompts, left):
    batch = padded([draft for draft, _ in prompts], left)
    ids, deltas = model.batch_positions(**batch)
    real = torch.tensor(batch["attention_mask"]).bool()
    assert torch.equal(ids[:, real], torch.cat([whole.ids for _, whole in prompts], dim=1))
    assert not ids[:, ~real].any()
    assert deltas[:, 0].tolist() == [whole.delta for _, whole in prompts]


@pytest.mark.parametrize("by", ["attention_mask", "cu_seqlens"])
def test_packed_documents_are_as_they_are_alone(model, prompts, by):
    batch = padded([draft for draft, _ in prompts], left=False)
    real = batch.pop("attention_mask") == 1
    for name in ("input_ids", "mm_token_type_ids"):
        batch[name] = batch[name][real][None]
    bounds = {
        "attention_mask": real.nonzero()[0][None] + 1,
        "cu_seqlens": np.cumsum([0, *real.sum(1)]),
    }
    ids, _ = model.batch_positions(**batch, **{by: bounds[by]}, text_row=True)
    assert ids[0, 0].tolist() == real.nonzero()[1].tolist()
    assert torch.equal(ids[1:, 0], torch.cat([whole.ids for _, whole in prompts], dim=1))


def test_pruning_moves_no_token(prompts):
    rng = np.random.default_rng(0)
    for draft, whole in prompts:
        keep = (np.array(draft.types) == 0) | (rng.random(len(whole)) < 0.5)
        want = torch.cat([whole.ids[:, keep], whole.slice(len(whole), len(whole) + 60)], dim=1)
        assert torch.equal(whole.select(keep).slice(0, int(keep.sum()) + 60), want)


def test_a_cut_that_loses_a_placeholder_names_an_item(model, prompts):
    rng = np.random.default_rng(0)
    for draft, _ in prompts:
        media = np.flatnonzero(draft.types)
        for token in rng.permutation(media)[:6]:
            for ids in (draft.ids[:token], draft.ids[token + 1 :]):
                # A cut just after a start marker reads as a request to generate that image.
                if ids[-1:] == [16384] and len(ids) == token:
                    continue
                with pytest.raises(PromptError, match=r"(image|video|audio)\b\D*\d"):
                    model.positions(ids, **draft.outputs)


def test_absurd_sizes_are_refused_before_anything_is_allocated(model, prompts):
    for draft, _ in prompts:
        for name, entries in draft.outputs.items():
            if isinstance(entries[0], list):
                huge = [*entries[:-1], [*entries[-1][:-2], 2**40, 2**40]]
                with pytest.raises(PromptError, match=r"(image|video)\b\D*\d"):
                    model.positions(draft.ids, **draft.outputs | {name: huge})
