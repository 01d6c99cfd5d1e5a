import pytest

import ropecore
from ropecore import MediaItem, PromptError

START, END, IMAGE, CODE = 16384, 16385, 167855, 77
EDIT = [START, IMAGE, IMAGE, END, START]
TWO = [[1, 2, 2], [1, 1, 2]]
# Text, the start marker, a 1x2 preview, the 2x2 image, and the end marker.
GENERATED = [[0, 1, 2, 2, 4, 4, 4, 4, 6], [0, 1, 2, 2, 4, 4, 5, 5, 6], [0, 1, 2, 3, 4, 5, 4, 5, 6]]


@pytest.fixture
def model():
    return ropecore.load({"model_type": "glm_image", "partial_rotary_factor": 0.5})


@pytest.mark.parametrize("length", range(2, 10))
def test_a_prefill_of_generated_tokens_agrees_with_decoding(model, length):
    ids = [20000, START, *[CODE] * 6, END][:length]
    assert model.positions(ids, image_grid_thw=TWO).slice(0, 9).tolist() == GENERATED


def test_targets_as_a_span_of_no_tokens(model):
    item = MediaItem("image", 2, 0, {"image_grid_thw": TWO})
    assert model.span_positions([20000, START], [item]).slice(0, 9).tolist() == GENERATED


@pytest.mark.parametrize("token", [IMAGE, CODE])
def test_a_source_may_hold_placeholders_or_codes(model, token):
    ids = model.positions([START, token, token, END, START], image_grid_thw=TWO[::-1]).ids
    assert ids.tolist() == [[0, 1, 1, 3, 4], [0, 1, 1, 3, 4], [0, 1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("ids", "inputs", "message"),
    [
        ([START], {}, "starts at token 1 needs an entry in image_grid_thw"),
        (EDIT, {"image_grid_thw": TWO[1:]}, "starts at token 5 needs an entry"),
        (EDIT, {"image_grid_thw": TWO}, "image 0 needs 4 placeholder tokens"),
        (EDIT[:4], {"image_grid_thw": TWO[::-1]}, "image 1 has no tokens"),
        (EDIT[:3], {"image_grid_thw": TWO[::-1]}, "image at tokens 1 to 3 must stand between"),
        ([START], {"image_grid_thw": TWO, "images_per_sample": [1]}, "image 1 has no tokens"),
        ([START], {"image_grid_thw": TWO, "images_per_sample": [1.5]}, "whole numbers"),
        ([START], {"image_grid_thw": [[2, 1, 1]]}, "image 0 has 2 frames"),
        ([START], {"image_grid_thw": [[1, 10**6, 10**6]]}, "image 0 .* limit"),
    ],
)
def test_faults_name_the_image(model, ids, inputs, message):
    with pytest.raises(PromptError, match=message):
        model.positions(ids, **inputs)


def test_a_batch_needs_images_per_sample(model):
    with pytest.raises(PromptError, match="Row 0: images_per_sample was not given"):
        model.batch_positions([[START], [START]], image_grid_thw=TWO)
