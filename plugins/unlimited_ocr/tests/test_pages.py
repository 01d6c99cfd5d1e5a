import pytest

import ropecore

IMAGE, PAGE = 8, 9
SIZES = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2}
LANGUAGE = SIZES | {"use_mla": False, "qk_rope_head_dim": 0, "qk_nope_head_dim": 0}
FIRST = {"architectures": ["UnlimitedOCRForCausalLM"], "language_config": LANGUAGE}
SECTION = {
    "image_token_id": IMAGE,
    "page_token_id": PAGE,
    "sparse_main_rope_mode": "page2d",
    "sparse_rope_mode": "page2d",
    "sparse_main_rope_tok_freq_mode": "truncate",
    "sparse_rope_page_pairs": 2,
    "sparse_index_dim": 16,
}
SECOND = FIRST | {"sparse_attention_config": SECTION}
PROMPT = [1, PAGE, IMAGE, IMAGE, PAGE, IMAGE, 1]


def test_one_name_serves_both_versions():
    first, second = ropecore.load(FIRST), ropecore.load(SECOND)
    assert (first.supports_mrope, first.rotary().spec.head_dim) == (False, 16)
    assert (second.supports_mrope, second.num_axes) == (True, 2)


def test_the_one_axis_names_refuse_the_second_version():
    with pytest.raises(ropecore.ConfigError, match="marks Unlimited-OCR-2"):
        ropecore.load(SECOND, architecture="unlimited_ocr")


def test_a_generated_marker_returns_to_the_end_of_its_page_and_moves_nothing_before_it():
    model = ropecore.load(SECOND)
    assert model.positions(PROMPT).slice(6, 9).tolist() == [[1, 2, 3], [0, 0, 0]]
    longer = model.positions([*PROMPT, PAGE])
    assert longer.ids[:, :-1].equal(model.positions(PROMPT).ids)
    assert longer.slice(7, 9).tolist() == [[3, 4], [1, 1]]


@pytest.mark.parametrize("input_ids", [[1, IMAGE], [IMAGE, PAGE], [1, PAGE]])
def test_images_and_markers_need_each_other(input_ids):
    with pytest.raises(ropecore.PromptError, match="has no"):
        ropecore.load(SECOND).positions(input_ids)


@pytest.mark.parametrize(
    "change",
    [
        {"sparse_rope_page_pairs": None},  # The engines' defaults differ.
        {"sparse_main_rope_tok_freq_mode": None},
        {"sparse_main_rope_mode": "1d"},
        {"sparse_rope_page_span": 512},
    ],
)
def test_what_the_engines_do_not_settle_is_refused(change):
    with pytest.raises(ropecore.ConfigError, match=next(iter(change))):
        ropecore.load(SECOND | {"sparse_attention_config": SECTION | change})
