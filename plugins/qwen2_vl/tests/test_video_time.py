import pytest
import torch

import ropecore

VIDEO = 151656
# A marker, four frames of one token, a marker and a word.
TOKENS = [1, *[VIDEO] * 4, 1, 1]
GRID = [[4, 2, 2]]


def load(model_type="qwen2_5_vl", tokens_per_second=2):
    vision = {"tokens_per_second": tokens_per_second}
    return ropecore.load({"model_type": model_type, "vision_config": vision})


def times(model, **inputs):
    return model.positions(TOKENS, video_grid_thw=GRID, **inputs).ids[0].tolist()


@pytest.mark.parametrize(
    ("seconds", "want"),
    [
        (0.5, [0, 1, 2, 3, 4, 5, 6]),
        (0.25, [0, 1, 1, 2, 2, 3, 4]),
        (0.75, [0, 1, 2, 4, 5, 6, 7]),
        (1.5, [0, 1, 4, 7, 10, 11, 12]),
        (0, [0, 1, 1, 1, 1, 2, 3]),
    ],
)
def test_time_is_truncated_after_the_product_and_text_follows_the_last_frame(seconds, want):
    for given in ([seconds], torch.tensor([seconds]), torch.tensor([seconds]).bfloat16()):
        assert times(load(), second_per_grid_ts=given) == want


def test_time_is_multiplied_in_float32():
    # 45 x 1.4 is 62.99999999999999 in float64.
    positions = load().positions(
        [VIDEO] * 46, video_grid_thw=[[46, 2, 2]], second_per_grid_ts=[0.7]
    )
    assert positions.ids[0, 45] == 63


def test_qwen2_vl_numbers_frames_whatever_the_seconds():
    assert times(load("qwen2_vl"), second_per_grid_ts=[3.0]) == [0, 1, 2, 3, 4, 5, 6]


def test_missing_seconds_are_refused_unless_there_is_one_frame():
    with pytest.raises(ropecore.PromptError, match="second_per_grid_ts, which was not given"):
        times(load())
    still = ropecore.MediaItem("video", 1, 1, {"video_grid_thw": [1, 2, 2]})
    assert load().span_positions(TOKENS[:2], [still]).ids[0].tolist() == [0, 1]


def test_each_span_keeps_its_own_seconds():
    untimed = ropecore.MediaItem("video", 1, 4, {"video_grid_thw": GRID[0]})
    first = ropecore.MediaItem("video", 1, 4, {**untimed.data, "second_per_grid_ts": 1.0})
    second = ropecore.MediaItem("video", 8, 4, {**untimed.data, "second_per_grid_ts": 0.5})
    with pytest.raises(ropecore.PromptError, match="token 1, needs an entry in second_per_grid"):
        load().get_mrope_input_positions(TOKENS * 2, [second, untimed])
    ids, _ = load().get_mrope_input_positions(TOKENS * 2, [second, first])
    assert ids[0].tolist() == [0, 1, 3, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]


@pytest.mark.parametrize(
    ("seconds", "message"),
    [
        ([1.0], "video 1.* needs an entry in second_per_grid_ts"),
        ([1.0] * 3, "video 2 has no tokens: second_per_grid_ts"),
        ([1.0, float("nan")], "video 1 has nan"),
        ([-1.0, 1.0], "video 0 has -1"),
        ([1.0, 1e30], "video at token 8 has times out of range"),
    ],
)
def test_bad_seconds_name_the_video(seconds, message):
    with pytest.raises(ropecore.PromptError, match=message):
        load().positions(TOKENS * 2, video_grid_thw=GRID * 2, second_per_grid_ts=seconds)
