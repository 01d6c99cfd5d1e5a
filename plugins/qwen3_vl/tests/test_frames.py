import pytest

import ropecore

VIDEO = 151656
FRAME = [1, 1, VIDEO, VIDEO]  # a timestamp, and two tokens side by side


def positions(frames):
    model = ropecore.load({"model_type": "qwen3_vl"})
    return model.positions(FRAME * frames, video_grid_thw=[[2, 2, 4]])


def test_each_frame_is_an_image_after_its_timestamp():
    assert positions(2).ids.tolist() == [
        [0, 1, 2, 2, 4, 5, 6, 6],
        [0, 1, 2, 2, 4, 5, 6, 6],
        [0, 1, 2, 3, 4, 5, 6, 7],
    ]


def test_a_video_cut_between_frames_is_an_error():
    with pytest.raises(ropecore.PromptError, match="video 0 needs 2 frames"):
        positions(1)
