import pytest

import ropecore
from ropecore import ConfigError, MediaItem, PromptError

DOCUMENT, IMAGE, ROW = 5, 6, 8
PAGE = [DOCUMENT, IMAGE, IMAGE, IMAGE, ROW, IMAGE, IMAGE, ROW]
PLACED = [[0, 1, 2, 2, 2, 3, 3, 3], [0, 1, 2, 3, 4, 2, 3, 4]]


def load(**config):
    return ropecore.load({"model_type": "neomme", **config})


def test_every_sixth_layer_and_the_last_are_global():
    model = load()
    assert [i for i, name in enumerate(model.layers) if name == "full_attention"] == [5, 11, 16]
    assert [model.rotary(i).spec.rotary_dim for i in (4, 5)] == [64, 16]


def test_an_outer_base_serves_both_layer_types_but_an_outer_width_neither():
    with pytest.raises(ConfigError, match="partial_rotary_factor would be ignored"):
        load(partial_rotary_factor=0.5)
    specs = load(rope_theta=500.0).specs.values()
    assert {(spec.scaling.base, spec.rotary_dim) for spec in specs} == {(500, 64), (500, 16)}


def test_a_width_that_two_axes_cannot_share():
    with pytest.raises(ConfigError, match="6 rotated channels in full_attention layers"):
        load(head_dim=24)


def test_the_tokens_tell_the_grid():
    assert load().positions(PAGE).ids.tolist() == PLACED


@pytest.mark.parametrize("ids", [PAGE, [DOCUMENT, IMAGE, *[999] * 6]])
def test_a_span_of_the_patches_alone(ids):
    item = MediaItem("image", 2, 6, {"image_grid_hw": [2, 2]})
    assert load().get_mrope_input_positions(ids, [item])[0].tolist() == PLACED


@pytest.mark.parametrize("ids", [PAGE[:2], PAGE[:-1], PAGE[:-2], PAGE[1:], PAGE[4:], PAGE * 2])
def test_a_broken_layout_is_an_error_even_without_a_grid(ids):
    with pytest.raises(PromptError, match="The image needs the document token"):
        load().positions(ids)


def test_a_grid_catches_a_cut_between_rows():
    with pytest.raises(PromptError, match=r"image 0 needs .* 2 rows of 2 placeholders"):
        load().positions(PAGE[:5], image_grid_hw=[[2, 2]])
