import pytest

import ropecore
from ropecore import MediaItem

FRAME = 9
BLOCK = {"rope_theta": 5e6, "mrope_section": [24, 20, 20], "mrope_interleaved": True}
TEXT = {"head_dim": 128, "rope_parameters": BLOCK}
CONFIG = {"model_type": "moss_vl", "image_token_id": FRAME, "text_config": TEXT}
IDS = [1, FRAME, FRAME, 1]


def test_each_frames_separator_sits_at_its_token():
    text = ropecore.load(CONFIG).positions(IDS, grid_thw=[[2, 2, 4]])
    keys = ropecore.load(CONFIG, part="cross_attention").axial_positions([[2, 1, 2]], input_ids=IDS)
    assert text.ids.tolist() == [[0, 3, 6, 7]] * 3
    assert keys.ids.tolist() == [[1, 1, 3, 4, 4, 6], [1, 1, 3, 4, 4, 6], [1, 2, 3, 4, 5, 6]]


def test_a_video_may_not_take_the_frames_of_the_next_span():
    items = [MediaItem("video", at, 1, {"grid_thw": [2, 2, 2]}) for at in (1, 2)]
    with pytest.raises(ropecore.PromptError, match="video at token 1 lacks"):
        ropecore.load(CONFIG).span_positions(IDS, items)


@pytest.mark.parametrize(
    ("input_ids", "message"), [([1, FRAME], "has 2 frames"), ([IDS, IDS], "one sequence")]
)
def test_keys_need_one_sequence_with_a_token_for_each_frame(input_ids, message):
    keys = ropecore.load(CONFIG, part="cross_attention")
    with pytest.raises(ropecore.PromptError, match=message):
        keys.axial_positions([[2, 1, 2]], input_ids=input_ids)
