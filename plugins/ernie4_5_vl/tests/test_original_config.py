import pytest

import ropecore

ORIGINAL = {"model_type": "ernie4_5_moe_vl", "freq_allocation": 20, "im_patch_id": 7}


def test_a_video_may_have_the_images_token_id():
    model = ropecore.load(ORIGINAL | {"spatial_conv_size": 1, "temporal_conv_size": 3})
    video = ropecore.MediaItem("video", 1, 4, {"video_grid_thw": [6, 1, 2]})
    ids, delta = model.get_mrope_input_positions([1, 7, 7, 7, 7, 1], [video])
    assert ids.tolist() == [[0, 1, 1, 2, 2, 3], [0, 1, 1, 1, 1, 3], [0, 1, 2, 1, 2, 3]]
    assert delta == -2


def test_frames_that_do_not_pair_up_are_an_error():
    with pytest.raises(ropecore.PromptError, match="video 0 has the grid 3x2x2"):
        ropecore.load({"model_type": "ernie4_5_vl_moe"}).positions(
            [103367], video_grid_thw=[[3, 2, 2]]
        )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (ORIGINAL, r"freq_allocation is 20, which gives the sections \[22, 22, 20\]"),
        ({"model_type": "ernie4_5_vl_moe"}, r"mrope_section is .*\(height, width, time\)"),
    ],
)
def test_sections_in_the_usual_order_are_an_error(config, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.load(config | {"rope_scaling": {"mrope_section": [20, 22, 22]}})
