"""Packed rows: the collator, and the warning for rows that cannot be right."""

import pickle

import pytest
import torch
import transformers
from support import tiny_models as tiny

from ropecore import PromptError, RopeWarning
from ropecore.integrations.transformers import PackingCollator, patch

GRIDS = ([(1, 4, 6)], [], [(1, 6, 2), (1, 2, 4)])


def documents(name="qwen2_vl"):
    grids = GRIDS if name in tiny.VISION else [[]] * 3
    return [tiny.document(*each, seed=seed) for seed, each in enumerate(grids)]


@pytest.mark.parametrize("name", ["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "glm4v", "qwen3"])
def test_packed_logits_equal_those_of_the_separate_documents(name):
    model, examples = tiny.build(name), documents(name)
    if name not in tiny.VISION:
        examples = [{"input_ids": each["input_ids"]} for each in examples]
    batch = pickle.loads(pickle.dumps(PackingCollator(model.config)))(examples)
    with torch.no_grad():
        expected = torch.cat([model(**each).logits for each in examples], dim=1)
        tiny.assert_close(model(**batch).logits, expected)
        tiny.assert_close(patch(model)(**batch).logits, expected)


def test_videos_keep_their_timing():
    model, batch = tiny.build("qwen2_5_vl"), tiny.batch("qwen2_5_vl")
    batch["second_per_grid_ts"] = torch.tensor([0.5, 2.0])
    sizes = {"pixel_values": [24, 8], "pixel_values_videos": [48, 64]}
    examples = [{k: x.split(sizes.get(k, 1))[row] for k, x in batch.items()} for row in (0, 1)]
    with torch.no_grad():
        packed = patch(model)(**PackingCollator(model.config)(examples)).logits
    tiny.assert_close(packed[0], tiny.logits(model, batch))


def test_lists_tensors_and_padding_give_one_batch():
    collate, examples = PackingCollator(tiny.config("qwen2_vl")), documents()
    rows = ("input_ids", "attention_mask", "mm_token_type_ids")
    plain = [
        {k: [0, 0, *x[0].tolist()] if k in rows else x.tolist() for k, x in each.items()}
        for each in examples
    ]
    plain[1] |= {"mm_token_type_ids": None, "pixel_values": []}
    torch.testing.assert_close(collate(plain), collate(examples))


def test_labels_skip_first_tokens_and_placeholders_unless_given():
    collate = PackingCollator(tiny.config("qwen2_vl"), return_flash_attn_kwargs=True)
    examples = documents()
    batch = collate(examples)
    skipped = (batch["input_ids"] == tiny.IMAGE) | (batch["position_ids"][0] == 0)
    assert torch.equal(batch["labels"], batch["input_ids"].masked_fill(skipped, -100))
    assert batch["cu_seq_lens_q"].diff().tolist() == [e["input_ids"].numel() for e in examples]
    given = collate([each | {"labels": each["input_ids"] * 0 + 7} for each in examples])
    assert torch.equal(given["labels"], torch.where(batch["position_ids"][0] == 0, -100, 7))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_grid_thw": [[1, 2, 2]] * 2}, "Example 2: .*image"),
        ({"input_ids": [[1, 2], [3, 4]]}, "Example 2 needs the input_ids of one document"),
        ({"labels": [1]}, "Example 2: labels and input_ids differ"),
        ({"text": "a cat"}, "Example 2: 'text' holds"),
    ],
)
def test_a_bad_example_is_named(change, message):
    examples = documents()
    with pytest.raises(PromptError, match=message):
        PackingCollator(tiny.config("qwen2_vl"))([*examples[:2], examples[2] | change])


def test_placeholders_are_no_labels_without_token_types():
    example = {k: x for k, x in documents()[0].items() if k != "mm_token_type_ids"}
    labels = PackingCollator(tiny.config("qwen2_vl"))([example])["labels"]
    assert torch.equal(labels[:, 1:] == -100, example["input_ids"][:, 1:] == tiny.IMAGE)


@pytest.mark.parametrize(
    ("model_type", "kind"),
    [
        ("qwen3_5_text", "linear_attention"),
        ("bamba", "linear_attention"),  # Its config computes its layer types.
        ("falcon_h1", "hybrid"),
    ],
)
def test_layers_that_positions_cannot_separate_warn(model_type, kind):
    config = transformers.AutoConfig.for_model(model_type)
    with pytest.warns(RopeWarning, match=f"'{kind}' layers do not find"):
        PackingCollator(config, return_seq_idx=True)
    collate = PackingCollator(config, return_seq_idx=True, return_flash_attn_kwargs=True)
    assert "seq_idx" in collate(documents("qwen3.5"))


def test_a_row_that_is_longer_than_a_chunk_of_attention_warns():
    collate = PackingCollator(tiny.config("llama4", attention_chunk_size=8))
    collate(documents("llama4")[:2])
    with pytest.warns(RopeWarning, match="chunks of 8 tokens"):
        collate(documents("llama4"))


def test_token_types_that_make_a_mask_are_joined_and_warn():
    examples = [{"input_ids": [[5] * n], "token_type_ids": [[0] + [1] * (n - 1)]} for n in (2, 3)]
    with pytest.warns(RopeWarning, match="Pad the examples"):
        batch = PackingCollator(tiny.config("gemma3"))(examples)
    assert batch["token_type_ids"].tolist() == [[0, 1, 0, 1, 1]]


@pytest.fixture(scope="module")
def model():
    return patch(tiny.build("qwen2_5_vl"))


def flattened(batch):
    examples = [{"input_ids": each["input_ids"][0]} for each in documents()]
    return transformers.DataCollatorWithFlattening()(examples)


MISTAKES = {
    "one axis": (lambda b: b | {"position_ids": b["position_ids"][0]}, "as if they were text"),
    "equal axes": (lambda b: b | {"position_ids": b["position_ids"][[0] * 4]}, "were text"),
    "stock collator": (flattened, "PackingCollator"),
    "no text row": (lambda b: b | {"position_ids": b["position_ids"][1:]}, "lack the text row"),
    "a cache": (lambda b: b | {"use_cache": True}, "use_cache is on"),
    "a mask": (lambda b: b | {"attention_mask": b["input_ids"] > 0}, "has an attention_mask"),
    "no types": (lambda b: b | {"position_ids": None, "mm_token_type_ids": None}, "positions of"),
}


@pytest.mark.parametrize(("mistake", "message"), MISTAKES.values(), ids=MISTAKES)
def test_positions_that_cannot_be_right_warn(mistake, message, model):
    with pytest.warns(RopeWarning, match=message):
        model(**mistake(PackingCollator(model.config)(documents())))


@pytest.mark.parametrize("side", ["left", "right"])
def test_right_positions_are_silent(side, model):
    inputs = tiny.batch("qwen2_5_vl", side=side)
    ids, _ = model.model.get_rope_index(**inputs)
    expected = tiny.logits(model, inputs)
    tiny.assert_close(tiny.logits(model, inputs | {"position_ids": ids}), expected)
    model(torch.tensor([[5, 6, 7, 5, 6]]), position_ids=torch.tensor([[0, 1, 2, 0, 1]]))
