import pytest

import ropecore

IMAGE, OPEN, CLOSE = 59280, 59258, 59259
TOKENS = [IMAGE, OPEN, IMAGE, 1, IMAGE, CLOSE, IMAGE]
GRIDS = {"image_grid_thw": [[1, 2, 2]] * 2, "video_grid_thw": [[2, 2, 2]]}


def media(tokens, **inputs):
    positions = ropecore.load({"model_type": "glm_ocr"}).positions(tokens, **GRIDS, **inputs)
    return [segment.modality for segment in positions.segments if segment.modality != "text"]


def test_image_tokens_between_the_video_markers_are_frames():
    assert media(TOKENS) == ["image", "video", "video", "image"]


def test_token_types_win_over_the_markers():
    types = [2, 0, 2, 0, 1, 0, 1]
    assert media(TOKENS, mm_token_type_ids=types) == ["video", "video", "image", "image"]


def test_frames_without_their_markers_are_an_error():
    with pytest.raises(ropecore.PromptError, match="image 2"):
        media([1 if token == OPEN else token for token in TOKENS])
