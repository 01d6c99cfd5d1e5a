"""A kept cache gives the logits of the whole conversation, or an error that says what to pass."""

import copy
import pickle

import pytest
import torch
import transformers
from support import tiny_models as tiny

import ropecore
from ropecore import PromptError
from ropecore.integrations.transformers import patch

PER_TOKEN = ("input_ids", "attention_mask", "mm_token_type_ids")
CACHE = tiny.CACHE_KEYWORD
families = pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen3_vl", "glm4v"])


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def model():
    return patch(tiny.build("qwen2_vl"))


def joined(*turns):
    names = dict.fromkeys(name for turn in turns for name in turn)
    return {
        name: torch.cat([turn[name] for turn in turns if name in turn], int(name in PER_TOKEN))
        for name in names
    }


def stacked(*rows):
    def padded(name):
        listed = [row[name][0] for row in rows]
        return torch.nn.utils.rnn.pad_sequence(listed, batch_first=True, padding_side="left")

    media = joined(*({k: x for k, x in row.items() if k not in PER_TOKEN} for row in rows))
    return media | {name: padded(name) for name in PER_TOKEN}


def text(tokens):
    ones = torch.ones_like(tokens)
    return {"input_ids": tokens, "attention_mask": ones, "mm_token_type_ids": ones * 0}


def filled(model, inputs, cache=None):
    return model(**inputs, use_cache=True, **{CACHE: cache})[CACHE]


def assert_continues(model, cache, earlier, turn, name="qwen2_vl"):
    whole, kept = joined(earlier, turn), turn["attention_mask"].bool()
    expected = tiny.build(name)(**whole).logits[:, -kept.shape[1] :]
    got = model(**turn | {"attention_mask": whole["attention_mask"], CACHE: cache}).logits
    tiny.assert_close(got[kept], expected[kept])


def assert_generates(model, cache, earlier, turn, name="qwen2_vl", **options):
    """The whole conversation's tokens, with the pixels and grids of the new turn."""
    whole = joined(earlier, turn)
    inputs = turn | {key: whole[key] for key in PER_TOKEN}
    got = tiny.generate(model, inputs | {CACHE: cache}, 3, **options)
    tiny.assert_close(got, tiny.generate(tiny.build(name), whole, 3))
    return joined(whole, text(got[0][:, -3:]))


FIRST, SECOND = tiny.document((1, 8, 6)), tiny.document((1, 4, 6), (1, 2, 2), seed=1)
OTHER, WORDS = tiny.document((1, 2, 4), seed=2), tiny.document(seed=3)


@families
def test_a_second_turn_with_an_image(name):
    model = patch(tiny.build(name))
    assert_continues(model, filled(model, FIRST), FIRST, SECOND, name)
    assert_generates(model, filled(model, FIRST), FIRST, SECOND, name)


@pytest.mark.parametrize("first", [FIRST, WORDS], ids=["image", "text"])
@pytest.mark.parametrize("check", [assert_continues, assert_generates])
def test_resuming_one_conversation_after_another(first, check, model):
    cache = filled(model, first)
    filled(model, OTHER)
    check(model, cache, first, WORDS)


@pytest.mark.parametrize("kind", ["dynamic", "static"])
def test_three_turns_through_generate(kind, model):
    cache = transformers.DynamicCache(config=model.config)
    if kind == "static":
        cache = transformers.StaticCache(config=model.config, max_cache_len=80)
    conversation = {}
    for turn in (FIRST, SECOND, WORDS):
        conversation = assert_generates(model, cache, conversation, turn)
        filled(model, OTHER)
    if kind == "static":
        cache.reset()
        assert_generates(model, cache, assert_generates(model, cache, {}, OTHER), WORDS)


@pytest.mark.parametrize("check", [assert_continues, assert_generates])
def test_padded_batches(check, model):
    first, second = stacked(FIRST, OTHER), stacked(WORDS, SECOND)
    check(model, filled(model, first), first, second)


def test_generate_given_only_the_new_tokens(model):
    whole = joined(FIRST, SECOND)
    inputs = SECOND | {"attention_mask": whole["attention_mask"], CACHE: filled(model, FIRST)}
    tiny.assert_close(tiny.generate(model, inputs)[1], tiny.generate(model, whole)[1])


def test_a_copied_or_cropped_cache(model):
    cache = filled(model, joined(FIRST, OTHER))
    cache.crop(-OTHER["input_ids"].shape[1])
    assert b"ropecore." not in pickle.dumps(cache)
    for each in (copy.deepcopy(cache), pickle.loads(pickle.dumps(cache))):
        assert_continues(copy.deepcopy(model), each, FIRST, SECOND)


def test_a_cache_of_unknown_origin_is_refused_with_a_remedy_that_works(model):
    cache, whole = filled(tiny.build("qwen2_vl"), FIRST), joined(FIRST, SECOND)
    for check in (assert_continues, assert_generates):
        with pytest.raises(PromptError, match=r"unknown.*Pass position_ids"):
            check(model, cache, FIRST, SECOND)
    ids, _ = ropecore.load(model.config).batch_positions(**whole, text_row=True)
    new = {"position_ids": ids[..., -SECOND["input_ids"].shape[1] :]}
    got = model(**SECOND | new | {"attention_mask": None, CACHE: copy.deepcopy(cache)}).logits
    tiny.assert_close(got, model(**whole).logits[:, -got.shape[1] :])
    assert_generates(model, cache, FIRST, SECOND, position_ids=ids)


def test_generate_needs_no_record_when_it_sees_the_whole_conversation(model):
    assert_generates(model, filled(tiny.build("qwen2_vl"), WORDS), WORDS, SECOND)


def test_grids_that_are_not_the_new_turn_s_are_refused(model):
    with pytest.raises(PromptError, match="of the new images only"):
        model(**SECOND | {"image_grid_thw": FIRST["image_grid_thw"], CACHE: filled(model, FIRST)})


@pytest.mark.parametrize("turn", [SECOND, WORDS], ids=["image", "text"])
def test_the_pixels_of_earlier_turns_are_refused(turn, model):
    with pytest.raises(PromptError, match="of the new images only"):
        tiny.generate(model, joined(FIRST, turn) | {CACHE: filled(model, FIRST)})


@pytest.mark.parametrize(
    ("method", "argument", "rows"),
    [
        ("reorder_cache", torch.tensor([1, 0]), [1, 0]),
        ("batch_select_indices", [0], [0]),
        ("batch_repeat_interleave", 2, [0, 0, 1, 1]),
    ],
)
def test_positions_follow_the_rows_of_a_cache(method, argument, rows, model):
    cache = filled(model, stacked(FIRST, OTHER))
    getattr(cache, method)(argument)
    earlier = stacked(*[(FIRST, OTHER)[row] for row in rows])
    assert_continues(model, cache, earlier, stacked(*[WORDS] * len(rows)))


def test_beams_in_a_second_turn(model):
    first, second = stacked(FIRST, OTHER), stacked(WORDS, WORDS)
    cache, whole = filled(model, first), joined(first, second)
    cache.batch_repeat_interleave(2)
    inputs = second | {"attention_mask": whole["attention_mask"], CACHE: cache}
    expected = tiny.generate(tiny.build("qwen2_vl"), whole, 2, num_beams=2)[1]
    tiny.assert_close(tiny.generate(model, inputs, 2, num_beams=2)[1], expected)


def test_rows_that_were_dropped_layer_by_layer_are_refused(model):
    cache = filled(model, stacked(FIRST, OTHER))
    for layer in cache.layers:
        layer.batch_select_indices(torch.tensor([1]))
    with pytest.raises(PromptError, match="Pass position_ids"):
        model(WORDS["input_ids"], **{CACHE: cache})


def test_rows_that_were_reordered_layer_by_layer_are_refused(model):
    cache = filled(model, stacked(FIRST, OTHER))
    for layer in cache.layers:
        layer.reorder_cache(torch.tensor([1, 0]))
    with pytest.raises(PromptError, match="layer by layer"):
        model(WORDS["input_ids"].repeat(2, 1), **{CACHE: cache})


def drafting(kind, name):
    if kind == "lookup":
        return {"prompt_lookup_num_tokens": 2}
    draft = tiny.build(name, num_hidden_layers=1)
    return {"assistant_model": patch(draft) if kind == "patched draft" else draft}


ECHO = text(torch.tensor([[7, 8, 9, 10, 7, 8]]))  # Prompt lookup drafts from the first step.


@pytest.mark.parametrize("kind", ["lookup", "draft", "patched draft"])
def test_drafts_in_a_first_and_a_second_turn(kind, model):
    options = drafting(kind, "qwen2_vl") | {"suppress_tokens": [tiny.IMAGE, tiny.VIDEO]}
    cache = transformers.DynamicCache(config=model.config)
    conversation = assert_generates(model, cache, {}, joined(FIRST, ECHO), **options)
    conversation = assert_generates(model, cache, conversation, ECHO, **options)
    if kind == "lookup":  # A draft model has no cache of the earlier images.
        assert_generates(model, cache, conversation, joined(SECOND, ECHO), **options)


def test_prompt_lookup_in_a_text_model_s_second_turn():
    model, tokens = patch(tiny.build("qwen2")), joined(WORDS, ECHO)["input_ids"]
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    cached = inputs | {CACHE: filled(model, {"input_ids": WORDS["input_ids"]})}
    got = tiny.generate(model, cached, prompt_lookup_num_tokens=2)
    tiny.assert_close(got, tiny.generate(tiny.build("qwen2"), inputs))


@pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen3_vl", "glm4v-video"])
def test_missing_token_types_are_derived_from_the_ids(name):
    model, inputs = tiny.build(name), tiny.batch(name)
    expected = tiny.logits(model, inputs), tiny.generate(model, inputs, 2)
    del inputs["mm_token_type_ids"]
    patch(model)
    tiny.assert_close((tiny.logits(model, inputs), tiny.generate(model, inputs, 2)), expected)


@pytest.mark.parametrize("call", [tiny.logits, tiny.generate])
def test_images_without_input_ids_are_refused(call, model):
    embeds = model.get_input_embeddings()(FIRST["input_ids"])
    inputs = {k: x for k, x in FIRST.items() if k != "input_ids"} | {"inputs_embeds": embeds}
    with pytest.raises(PromptError, match="without input_ids"):
        call(model, inputs)


@pytest.mark.slow
def test_a_compiled_step_continues_its_own_cache(fresh_compiler):
    model = patch(tiny.build("qwen2_vl"))
    cache = filled(model, FIRST)
    filled(model, OTHER)
    model.compile(backend="eager", fullgraph=True)
    assert_continues(model, cache, FIRST, WORDS)


def test_a_learned_prefix_is_no_unknown_conversation():
    peft, tokens = pytest.importorskip("peft"), torch.tensor([[4, 5, 6]])

    def logits(model):
        torch.manual_seed(0)
        adapter = peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
        return peft.get_peft_model(model, adapter).eval()(tokens).logits

    tiny.assert_close(logits(patch(tiny.build("qwen2_5_vl"))), logits(tiny.build("qwen2_5_vl")))
