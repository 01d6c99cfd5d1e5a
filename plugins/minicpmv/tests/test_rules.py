import pytest
import torch

import ropecore
from ropecore import ConfigError, MediaItem, PromptError

IMAGE, OPEN, CLOSE, SLICE, SLICE_END, NEWLINE = range(1, 7)
CONFIG = {
    "model_type": "minicpmv4_7",
    "image_token_id": IMAGE,
    "image_start_id": OPEN,
    "image_end_id": CLOSE,
    "slice_start_id": SLICE,
    "slice_end_id": SLICE_END,
    "newline_id": NEWLINE,
}
PICTURE = [9, OPEN, IMAGE, IMAGE, CLOSE, 9]
PLACED = [[0, 1, 1, 1, 1, 4], [0, 0, 1, 1, 2, 4], [0, 0, 1, 2, 3, 4]]
TILE = [SLICE, IMAGE, SLICE_END]


def load(**changes):
    return ropecore.load(CONFIG | changes)


def test_the_downsample_mode_of_the_call_wins():
    for model, mode in [(load(downsample_mode="4x"), None), (load(), "4x")]:
        positions = model.positions(PICTURE, target_sizes=[[2, 4]], downsample_mode=mode)
        assert positions.ids.tolist() == PLACED


@pytest.mark.parametrize(
    ("mode", "modality", "data"),
    [
        ("16x", "image", {"tgt_sizes": [[4, 8]]}),
        ("16x", "image", {"tgt_sizes": [[2, 4]], "use_vit_merger": torch.tensor([False])}),
        ("4x", "video", {"video_tgt_sizes": [[4, 8]], "video_use_vit_merger": torch.tensor(True)}),
    ],
)
def test_spans_as_vllm_gives_them(mode, modality, data):
    model = load(downsample_mode=mode, video_token_id=IMAGE)
    ids, _ = model.get_mrope_input_positions(PICTURE, [MediaItem(modality, 1, 4, data)])
    assert ids.tolist() == PLACED


def test_text_follows_the_canvas_even_without_a_closing_marker():
    assert load().positions(PICTURE[:4], target_sizes=[[4, 8]]).next_position == 4


@pytest.mark.parametrize(
    ("ids", "inputs", "message"),
    [
        (PICTURE, {"target_sizes": [[4, 16]]}, "image crop 0, .* needs 4 .* downsample_mode"),
        (PICTURE, {"target_sizes": [[2, 4]]}, "image crop 0, .* does not divide"),
        (PICTURE, {"target_sizes": [[4, 8]], "downsample_mode": "8x"}, "downsample_mode is '8x'"),
        (PICTURE, {}, "needs an entry in target_sizes"),
        (PICTURE[2:], {"target_sizes": [[4, 8]]}, "image crop 0, .* must follow the image marker"),
        (TILE, {"target_sizes": [[4, 4]]}, "image crop 0, .* a slice of an earlier image"),
        (
            [OPEN, IMAGE, CLOSE, *TILE, *TILE, NEWLINE, *TILE],
            {"target_sizes": [[4, 4]] * 4},
            "image crop 0, .* 2 slices in its first row, but 1 in row 1",
        ),
    ],
)
def test_faults_name_the_crop(ids, inputs, message):
    with pytest.raises(PromptError, match=message):
        load().positions(ids, **inputs)


@pytest.mark.parametrize("key", ["image_token_id", "slice_end_id"])
def test_only_images_need_the_token_ids(key):
    model = load(**{key: None})
    assert model.positions([9, 9]).ids.tolist() == [[0, 1]] * 3
    with pytest.raises(ConfigError, match=f"{key} is missing"):
        model.positions(PICTURE, target_sizes=[[4, 8]])


def test_a_language_model_with_one_axis_is_refused():
    with pytest.raises(ConfigError, match="three position axes"):
        load(text_config={"model_type": "qwen2"})


@pytest.mark.parametrize("flags", [[True, False], "false", [[True], [True, True]], [{}]])
def test_merger_flags_that_give_no_one_mode_are_refused(flags):
    with pytest.raises(PromptError, match="use_vit_merger must be true for every item"):
        load().positions(PICTURE, target_sizes=[[4, 8]], use_vit_merger=flags)
