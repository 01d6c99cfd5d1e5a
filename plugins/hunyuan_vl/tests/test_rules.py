import pytest

import ropecore
from ropecore import ConfigError, PromptError

IMAGE = 120120
GRID = [1, 2, 2]  # one token and a newline


def load(**block):
    return ropecore.load({"model_type": "hunyuan_vl", "head_dim": 8, "rope_scaling": block})


@pytest.fixture
def model():
    return load(mrope_section=[1, 1, 1, 1])


def test_the_channels_of_a_pair_follow_different_axes(model):
    spec = model.rotary().spec
    assert (spec.axes, spec.second_axes) == ((0, 0, 1, 1), (2, 2, 3, 3))


def test_the_older_spelling_gives_the_same_spec():
    old = load(type="xdrope", alpha=9.0, factor=1.0, beta_fast=32, xdrope_section=[1, 1, 1, 1])
    assert old.specs == load(rope_type="dynamic", alpha=9.0, mrope_section=[1, 1, 1, 1]).specs
    assert old.rotary().spec.inv_freq[1] == pytest.approx((1e4 * 9 ** (8 / 6)) ** -0.25)


@pytest.mark.parametrize("sections", [[2, 2], [1, 1, 1]])
def test_sections_that_do_not_fit(sections):
    with pytest.raises(ConfigError, match=r"xdrope_section has .* at least 3, which sum to 4"):
        load(xdrope_section=sections)


def test_the_ordinal_restarts_in_each_row(model):
    ids, _ = model.batch_positions([[IMAGE] * 8] * 2, image_grid_thw=[GRID] * 4)
    assert ids[3].tolist() == [[0, 0, 0, 3, 4, 1, 1, 7]] * 2


@pytest.mark.parametrize("ids", [[1, IMAGE, IMAGE], [IMAGE, IMAGE, 1], [1, *[IMAGE] * 3, 1]])
def test_a_cut_is_not_mistaken_for_an_unframed_image(model, ids):
    with pytest.raises(PromptError, match="image 0 needs 4 placeholder tokens"):
        model.positions(ids, image_grid_thw=[GRID])


def test_a_grid_that_the_merge_does_not_divide(model):
    with pytest.raises(PromptError, match="image 0 has the grid 3x2"):
        model.positions([IMAGE] * 4, image_grid_thw=[[1, 3, 2]])
