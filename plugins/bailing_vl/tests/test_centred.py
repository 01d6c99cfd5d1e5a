import pytest

import ropecore
from ropecore import MediaItem

IMAGE, VIDEO = 157157, 156909
LING = {"model_type": "bailing_moe_v3_vl", "mrope_section": [8, 12, 12], "text_config": {}}


def times(input_ids, grids):
    return ropecore.load(LING).positions(input_ids, video_grid_thw=grids).ids[0].tolist()


def test_an_image_is_centred_on_its_time_and_can_be_negative():
    positions = ropecore.load(LING).positions([IMAGE] * 3 + [1], image_grid_thw=[[1, 2, 6]])
    assert positions.ids.tolist() == [[0, 0, 0, 1], [0, 0, 0, 1], [-1, 0, 1, 1]]


def test_frames_are_two_steps_apart_only_where_they_touch_within_a_video():
    assert times([VIDEO, VIDEO, 1], [[2, 2, 2]]) == [0, 2, 3]
    assert times([VIDEO, 1, VIDEO], [[2, 2, 2]]) == [0, 1, 2]
    assert times([VIDEO, VIDEO, 1], [[1, 2, 2], [1, 2, 2]]) == [0, 1, 2]


def test_a_span_may_hold_the_text_between_its_frames():
    video = MediaItem("video", 1, 4, {"video_grid_thw": [2, 2, 2]})
    ids, delta = ropecore.load(LING).get_mrope_input_positions([1, 1, VIDEO, 1, VIDEO], [video])
    assert (ids[0].tolist(), delta) == ([0, 1, 2, 3, 4], 0)


def test_the_sections_stand_at_the_top_or_in_the_block_and_must_agree():
    inside = {"text_config": {"rope_parameters": {"mrope_section": [8, 12, 12]}}}
    spec = ropecore.load(LING | inside | {"mrope_section": None}).rotary().spec
    assert spec == ropecore.load(LING).rotary().spec
    assert tuple(spec.axes) == (1, 2) * 12 + (0,) * 8
    with pytest.raises(ropecore.ConfigError, match="mrope_section differs from text_config"):
        ropecore.load(LING | inside | {"mrope_section": [12, 10, 10]})


def test_missing_sections_are_refused_because_the_engines_defaults_differ():
    with pytest.raises(ropecore.ConfigError, match="SGLang's is"):
        ropecore.load(LING | {"mrope_section": None})


@pytest.mark.parametrize("sections", [[8, 10, 14], [8, 8, 8], [16, 16]])
def test_sections_that_do_not_fit_are_refused(sections):
    with pytest.raises(ropecore.ConfigError, match="must share the 32 rotated pairs"):
        ropecore.load(LING | {"mrope_section": sections})
