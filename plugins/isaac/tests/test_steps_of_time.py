import pytest

import ropecore

IMAGE = 151655
MODEL = {"model_type": "isaac"}


def test_decoding_goes_on_one_step_after_an_image_however_wide_it_is():
    positions = ropecore.load(MODEL).positions([1, *[IMAGE] * 5], image_grid_thw=[[1, 1, 5]])
    assert positions.slice(5, 7).tolist() == [[1, 2], [0, 2], [4, 2]]


def test_the_text_before_a_further_image_starts_past_the_last_ones_columns():
    ids = [*[IMAGE] * 5, 1, IMAGE, 1]
    positions = ropecore.load(MODEL).positions(ids, image_grid_thw=[[1, 1, 5], [1, 1, 1]])
    assert positions.ids[0].tolist() == [0, 0, 0, 0, 0, 5, 6, 7]


def test_an_image_of_several_frames_is_refused():
    with pytest.raises(ropecore.PromptError, match="2 frames"):
        ropecore.load(MODEL).positions([IMAGE, IMAGE], image_grid_thw=[[2, 1, 1]])


def test_sections_other_than_the_computed_ones_are_refused():
    with pytest.raises(ropecore.ConfigError, match=r"\[32, 16, 16\] would be used"):
        ropecore.load(MODEL | {"rope_scaling": {"mrope_section": [16, 24, 24]}})
