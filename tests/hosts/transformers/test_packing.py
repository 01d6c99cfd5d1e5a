"""Packed rows: the collator, and the refusal of rows that cannot be right."""

import pickle

import pytest
import torch
import transformers
from support import tiny_models as tiny

from ropecore import ConfigError, PromptError, load
from ropecore.integrations.transformers import PackingCollator, patch

GRIDS = ([(1, 4, 6)], [], [(1, 6, 2), (1, 2, 4)])


def documents(name="qwen2_vl"):
    grids = GRIDS if name in tiny.VISION else [[]] * 3
    return [tiny.document(*each, seed=seed) for seed, each in enumerate(grids)]


@pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen3_vl", "glm4v", "qwen3"])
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


@pytest.mark.parametrize(
    ("several", "one"),
    [
        ({"seq_lengths": [2, 2]}, {"seq_lengths": [4]}),
        ({"cu_seqlens": [0, 2, 4]}, {"cu_seqlens": [0, 4]}),
        ({"position_ids": [0, 1, 0, 1]}, {"position_ids": [0, 1, 2, 3]}),
        ({"position_ids": [0, 1, 50, 51]}, {"position_ids": [[0, 1, 2, 3]]}),
        ({"attention_mask": [1, 1, 2, 2]}, {"attention_mask": [1, 1, 1, 1]}),
    ],
)
def test_an_example_that_is_packed_already_is_refused(several, one):
    collate, example = PackingCollator(tiny.config("qwen3")), {"input_ids": [3, 4, 5, 6]}
    torch.testing.assert_close(collate([example | one, example]), collate([example, example]))
    with pytest.raises(PromptError, match="Example 1 is packed already"):
        collate([example, example | several])


@pytest.mark.parametrize("name", ["completion_mask", "assistant_masks"])
def test_trl_s_masks_choose_the_labels(name):
    collate = PackingCollator(tiny.config("qwen3"))
    example = {"input_ids": [3, 4, 5, 6], name: [0, 0, 1, 1]}
    batch = collate([example])
    assert batch["labels"].tolist() == [[-100, -100, 5, 6]] and name not in batch
    with pytest.raises(PromptError, match=f"labels where its {name} is 0"):
        collate([example | {"labels": [3, 4, 5, 6]}])


def test_one_axis_of_the_right_positions_and_numbered_masks_are_refused():
    model, example = patch(tiny.build("qwen2_5_vl")), tiny.document((1, 4, 6))
    for axis in load(model.config).batch_positions(**example)[0]:
        with pytest.raises(PromptError, match="as if they were text"):
            model(**example, position_ids=axis)
    example["attention_mask"][:, -1] = 2
    with pytest.raises(PromptError, match="reads no documents"):
        model(**example)


def test_a_packed_row_of_text_that_would_leak_is_refused():
    batch = transformers.DataCollatorWithFlattening()([{"input_ids": [3, 4, 5]}] * 2)
    with pytest.raises(PromptError, match="attend to each other"):
        patch(tiny.build("qwen3_vl"))(**batch)


def test_an_empty_batch_and_an_unknown_option():
    for examples in ([], [{"input_ids": []}], [[1, 2]]):
        with pytest.raises(PromptError, match=r"nothing to pack|needs the input_ids"):
            PackingCollator(tiny.config("qwen2"))(examples)
    with pytest.raises(ConfigError, match="return_bounds"):
        PackingCollator(tiny.config("qwen2"), return_bounds=True)


def test_placeholders_are_no_labels_without_token_types():
    example = {k: x for k, x in documents()[0].items() if k != "mm_token_type_ids"}
    labels = PackingCollator(tiny.config("qwen2_vl"))([example])["labels"]
    assert torch.equal(labels[:, 1:] == -100, example["input_ids"][:, 1:] == tiny.IMAGE)


HYBRID = {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"]}
LATE = ["full_attention"] * 3 + HYBRID["layer_types"]  # The leak lies behind repeated layers.
LINEAR = {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
LINEAR |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        ("modernbert", {"cls_token_id": 1, "sep_token_id": 2}),
        ("minimax", HYBRID | {"num_local_experts": 2}),
        ("qwen3_5_text", HYBRID | LINEAR | {"head_dim": 256}),
        ("minimax", HYBRID | {"num_hidden_layers": 5, "layer_types": LATE}),
    ],
)
def test_a_model_whose_documents_meet_is_refused(model_type, changes):
    config = transformers.AutoConfig.for_model(model_type, **tiny.SIZES | changes)
    with pytest.raises(ConfigError, match=r"cannot be trained on packed rows.*Pad the examples"):
        PackingCollator(config, return_seq_idx=True, return_flash_attn_kwargs=True)


def test_recurrent_layers_are_packed_where_their_kernels_take_the_bounds(monkeypatch):
    """A mixer that cuts the row at the bounds stands for the kernels of a GPU."""
    config = transformers.AutoConfig.for_model(
        "qwen3_5_text", **tiny.SIZES | HYBRID | LINEAR | {"head_dim": 256}
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    mixer = type(model.model.layers[0].linear_attn)
    stock = mixer.forward

    def by_document(self, hidden_states, seq_idx=None, **kwargs):
        sizes = [hidden_states.shape[1]] if seq_idx is None else seq_idx[0].bincount().tolist()
        return torch.cat([stock(self, x) for x in hidden_states.split(sizes, 1)], 1)

    monkeypatch.setattr(mixer, "forward", by_document)
    examples = texts(5, 9)
    with torch.no_grad():
        expected = torch.cat([model(**each, use_cache=False).logits for each in examples], 1)
        tiny.assert_close(model(**PackingCollator(model)(examples)).logits, expected)


def texts(*lengths):
    return [{"input_ids": torch.arange(length)[None] % 80 + length % 9} for length in lengths]


@pytest.mark.parametrize(
    ("name", "changes", "good", "bad", "message"),
    [
        ("llama4", {"attention_chunk_size": 24}, (11, 13), (11, 14), "more than 24 tokens"),
        ("phi3-longrope", {}, (9, 12), (8, 12), "differ between 8 and 12 tokens"),
        ("gemma3", {}, (30, 50), None, None),  # A sliding window moves with each token.
    ],
)
def test_rows_are_checked_against_the_model_s_lengths(
    name, changes, good, bad, message, monkeypatch
):
    # Earlier releases count chunks along the row, and later ones by document.
    remap = "transformers.masking_utils.remap_positions_for_packed_sequence"
    monkeypatch.setattr(remap, lambda function, _: function, raising=False)
    model = tiny.build(name, **changes)
    collate = PackingCollator(model.config)
    with torch.no_grad():
        expected = torch.cat([model(**each).logits for each in texts(*good)], 1)
        tiny.assert_close(model(**collate(texts(*good))).logits, expected)
    if bad:
        with pytest.raises(PromptError, match=message):
            collate(texts(*bad))


def test_a_query_scale_limits_the_row():
    collate = PackingCollator(tiny.config("llama4", floor_scale=100, no_rope_layers=[1, 0]))
    collate(texts(49, 50))
    with pytest.raises(PromptError, match="at most 99 tokens"):
        collate(texts(50, 50))


def test_token_types_that_make_a_mask_are_refused():
    examples = [{"input_ids": [[5] * n], "token_type_ids": [[0] + [1] * (n - 1)]} for n in (2, 3)]
    with pytest.raises(PromptError, match="Pad the examples"):
        PackingCollator(tiny.config("gemma3"))(examples)


def test_a_folder_or_a_mapping_serves_as_a_config(tmp_path):
    tiny.config("qwen2").save_pretrained(tmp_path)
    state = torch.get_rng_state()
    for source in (tmp_path, tiny.config("qwen2").to_dict()):
        assert PackingCollator(source)(texts(2, 3))["position_ids"].tolist() == [[0, 1, 0, 1, 2]]
    assert torch.equal(torch.get_rng_state(), state)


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
    "the default cache": (lambda b: b | {"use_cache": None}, "use_cache is on"),
}


@pytest.mark.parametrize(("mistake", "message"), MISTAKES.values(), ids=MISTAKES)
def test_positions_that_cannot_be_right_are_refused(mistake, message, model):
    with pytest.raises(PromptError, match=message):
        model(**mistake(PackingCollator(model.config)(documents())))


@pytest.mark.parametrize("side", ["left", "right"])
def test_right_positions_pass(side, model):
    inputs = tiny.batch("qwen2_5_vl", side=side)
    ids, _ = model.model.get_rope_index(**inputs)
    expected = tiny.logits(model, inputs)
    tiny.assert_close(tiny.logits(model, inputs | {"position_ids": ids}), expected)
    model(torch.tensor([[5, 6, 7, 5, 6]]), position_ids=torch.tensor([[3, 4, 5, 6, 7]]))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PromptTuningConfig", {"num_virtual_tokens": 2}),
        ("PrefixTuningConfig", {"num_virtual_tokens": 2}),
        ("LoraConfig", {"alora_invocation_tokens": [5]}),
    ],
)
def test_an_adapter_that_starts_once_in_a_row_is_refused(kind, options):
    peft = pytest.importorskip("peft")
    adapter = getattr(peft, kind)(task_type="CAUSAL_LM", **options)
    with pytest.raises(ConfigError, match="starts once in each row"):
        PackingCollator(peft.get_peft_model(tiny.build("qwen2"), adapter))
    PackingCollator(peft.get_peft_model(tiny.build("qwen2"), peft.LoraConfig()))


def test_experts_that_change_the_width_are_tried_as_they_are():
    sizes = {"hidden_size": 32, "intermediate_size": 16, "kv_channels": 8, "num_key_value_heads": 2}
    config = transformers.JetMoeConfig(**sizes, num_hidden_layers=1, vocab_size=100)
    model, tokens = transformers.AutoModel.from_config(config).eval(), torch.tensor([[4, 5, 6]])
    batch = PackingCollator(model)([{"input_ids": tokens + 9}, {"input_ids": tokens}])
    with torch.no_grad():
        tiny.assert_close(model(**batch)[0][:, 3:], model(tokens)[0])
