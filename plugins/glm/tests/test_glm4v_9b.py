import pytest

import ropecore

BEGIN, END, PATCH = 151339, 151340, 151329
CONFIG = {"architectures": ["ChatGLMModel"], "model_type": "chatglm", "vision_config": {"x": 1}}
MODEL = ropecore.load(CONFIG, architecture="GLM4VForCausalLM")
PROMPT = [5, BEGIN, PATCH, PATCH, PATCH, END, PATCH]


def test_its_published_names_are_chatglms_which_would_count_the_patches():
    with pytest.raises(ropecore.ConfigError, match='architecture="GLM4VForCausalLM"'):
        ropecore.load(CONFIG)


def test_an_engines_span_may_include_the_markers():
    for span in (ropecore.MediaItem("image", 1, 5, {}), ropecore.MediaItem("image", 2, 3, {})):
        ids, delta = MODEL.get_mrope_input_positions(PROMPT, [span])
        assert (ids.tolist(), delta) == ([[0, 1, 2, 2, 2, 3, 4]], -2)


@pytest.mark.parametrize("tokens", [PROMPT[:4], PROMPT[3:], [BEGIN, END], [END, PATCH, BEGIN]])
def test_a_cut_image_is_refused(tokens):
    with pytest.raises(ropecore.PromptError, match="marker at token"):
        MODEL.positions(tokens)


def test_an_image_without_markers_is_refused():
    with pytest.raises(ropecore.PromptError, match="must stand between"):
        MODEL.positions([5, 77, 77, 6], mm_token_type_ids=[0, 1, 1, 0])
