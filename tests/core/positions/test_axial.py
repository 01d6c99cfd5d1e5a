import itertools
import pickle
import random
import tracemalloc

import numpy as np
import pytest
import torch
from support.axial_model import Generator

import ropecore
from ropecore import AxialBuilder, AxialInputs, ConfigError, PluginError, PromptError, RopeLayout


@pytest.fixture
def load():
    ropecore.registry.register(Generator(), "Generator")
    yield lambda **config: ropecore.load({"_class_name": "Generator", **config})
    ropecore.registry.unregister("Generator")


def test_text_grids_and_padding_come_in_order_with_their_segments(load):
    got = load().axial_positions([[1, 2, 2], [2, 1, 1]], text_length=2, padded_length=9)
    assert got.ids.dtype == torch.int64
    assert got.ids.tolist() == [
        [1, 2, 0, 0, 0, 0, 0, 1, -1],
        [0, 0, -1, -1, 0, 0, 0, 0, -1],
        [0, 0, 0, 1, 0, 1, 0, 0, -1],
    ]
    assert got.segments == [("text", 0, 2), ("image", 2, 6), ("video", 6, 8), ("padding", 8, 9)]
    assert got.order is None and got.window_bounds is None


def test_a_fraction_anywhere_makes_all_positions_float64(load):
    got = load().axial_positions([3, 1, 1], text_length=1, fps=3, start_frame=2**24)
    assert got.ids.dtype == torch.float64
    assert got.ids[0].tolist() == [1, *((2**24 + frame) / 3 for frame in range(3))]


def test_later_frames_are_the_end_of_the_whole_video(load):
    whole = load().axial_positions([[7, 2, 3]], text_length=0).ids
    later = load().axial_positions([[3, 2, 3]], text_length=0, start_frame=4).ids
    assert torch.equal(later, whole[:, 24:])


@pytest.mark.parametrize("seed", range(25))
def test_merged_squares_and_windows_follow_a_sort_of_the_tokens(load, seed):
    rng = random.Random(seed)
    merge, window, text = rng.randint(1, 3), rng.randint(1, 4), rng.randint(0, 2)
    grids = [
        [rng.randint(1, 3), merge * rng.randint(1, 7), merge * rng.randint(1, 7)]
        for _ in range(rng.randint(1, 3))
    ]
    tokens = [(i, *at) for i, grid in enumerate(grids) for at in np.ndindex(*grid)]

    def square(token, side):
        return token[0], token[1], token[2] // side, token[3] // side

    merged = sorted(tokens, key=lambda token: square(token, merge))
    windowed = sorted(merged, key=lambda token: square(token, merge * window))
    plain = load(merge=merge).axial_positions(grids, text_length=text)
    got = load(merge=merge, window=window).axial_positions(grids, text_length=text)
    for positions, order in ((plain, merged), (got, windowed)):
        want = [[t, h - grids[i][1] // 2, w] for i, t, h, w in order]
        assert positions.ids[:, text:].T.tolist() == want
    index = {token: text + i for i, token in enumerate(merged)}
    assert got.order.tolist() == [*range(text), *map(index.get, windowed)]
    groups = itertools.groupby(windowed, lambda token: square(token, merge * window))
    sizes = [text] * (text > 0) + [len(list(group)) for _, group in groups]
    assert got.window_bounds.tolist() == [0, *itertools.accumulate(sizes)]


def test_windows_survive_pickling_and_pruning(load):
    got = load(window=2).axial_positions([[1, 2, 3]], text_length=0)
    again = pickle.loads(pickle.dumps(got))
    assert again.order.tolist() == [0, 1, 3, 4, 2, 5]
    assert again.window_bounds.tolist() == [0, 4, 6]
    assert torch.equal(again.ids, got.ids) and again.segments == got.segments
    pruned = got.select([1, 2, 5])
    assert (pruned.order.tolist(), pruned.window_bounds.tolist()) == ([1, 3, 5], [0, 2, 3])


def test_explicit_coordinates_broadcast():
    inputs = AxialInputs({"times": torch.tensor([0.5, 2.0]), "sizes": (1, 2), "mirrored": True})
    builder = AxialBuilder(inputs, 2)
    builder.place("audio", (inputs.array("times"), 7))
    builder.place("audio", np.array([inputs.integers("sizes", count=2)] * 2))
    assert inputs.flag("mirrored") is True and len(builder) == 4
    assert builder.build().ids.tolist() == [[0.5, 2, 1, 2], [7, 7, 1, 2]]


def test_a_layer_is_needed_only_where_layers_place_tokens_differently(load):
    inputs = {"grid_thw": [[1, 2, 2]], "text_length": 1}
    assert len(load(layers=["early", "same"]).axial_positions(**inputs)) == 5
    assert len(load(layers=["early", None]).axial_positions(**inputs, layer=1)) == 5
    model = load(layers=["early", "late"])
    assert [len(model.axial_positions(**inputs, layer=each)) for each in (0, 1, "late")] == [
        5,
        7,
        7,
    ]
    assert model.axial_positions(text_length=3, layer="text").ids.tolist() == [[0, 1, 2]]
    with pytest.raises(ConfigError, match=r"place tokens differently.*'early', 'late'"):
        model.axial_positions(**inputs)
    with pytest.raises(ConfigError, match="Did you mean 'late'"):
        model.axial_positions(**inputs, layer="lat")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"text_length": None}, "needs the input text_length"),
        ({"grid_thw": None}, "needs the input grid_thw"),
        ({"start_frames": 2}, "no use for the input 'start_frames'.*Did you mean 'start_frame'"),
        ({"grid_thw": [[2000, 64, 63]]}, "merge size, 2, does not divide"),
        ({"grid_thw": [[4, 4]]}, r"\[frames, rows, columns\]"),
        ({"grid_thw": []}, "at least one"),
        ({"grid_thw": [[1, 0, 2]]}, "at least 1"),
        ({"grid_thw": [[1, 2.5, 2]]}, "whole numbers"),
        ({"grid_thw": [[2**40, 2**40, 2**40]]}, "the limit is"),
        ({"grid_thw": [[4096, 64, 64]] * 2}, "the limit is"),
        ({"text_length": 2**23}, "the limit is"),
        ({"text_length": -1}, "one whole number, 0 to"),
        ({"text_length": True}, "one whole number"),
        ({"text_length": [3, 4]}, "one whole number"),
        ({"text_length": "3"}, "must hold numbers"),
        ({"fps": 0}, "above 0"),
        ({"fps": float("nan")}, "finite"),
        ({"fps": 1e-200}, "out of range"),
        ({"padded_length": 5}, "Cannot pad to 5 tokens"),
    ],
)
def test_inputs_that_do_not_fit_are_refused_before_the_result_is_allocated(load, inputs, message):
    model = load(merge=2)
    tracemalloc.start()
    try:
        with pytest.raises(PromptError, match=message):
            model.axial_positions(**{"grid_thw": [[2000, 64, 64]], "text_length": 1} | inputs)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_model_that_takes_one_grid_says_so():
    assert AxialInputs({"grid_thw": torch.tensor([[1, 2, 3]])}).grid() == (1, 2, 3)
    with pytest.raises(PromptError, match="has 2 grids"):
        AxialInputs({"grid_thw": [[1, 2, 3]] * 2}).grid()


def test_a_model_that_takes_no_videos_says_so():
    assert AxialInputs({"grid_thw": [1, 2, 3]}).image() == (1, 2, 3)
    with pytest.raises(PromptError, match="Grid 1 of grid_thw has 2 frames"):
        AxialInputs({"grid_thw": [[1, 2, 3], [2, 2, 3]]}).images(at_most=2)


def test_an_axial_model_has_its_axes_is_not_mrope_and_pickles(load):
    model = pickle.loads(pickle.dumps(load()))
    assert (model.num_axes, model.supports_mrope) == (3, False)
    assert not isinstance(model, ropecore.SupportsMRoPE)
    assert model.axial_positions([[1, 1, 2]], text_length=0).ids[2].tolist() == [0, 1]


def test_prompts_and_grids_are_not_taken_for_each_other(load):
    with pytest.raises(PromptError, match="Use axial_positions"):
        load().positions([1, 2, 3])
    with pytest.raises(ConfigError, match='part="vision"'):
        ropecore.load({"model_type": "llama"}).axial_positions([[1, 2, 2]])


class OneAxis:
    @ropecore.hookimpl
    def rope_config(self, config):
        return RopeLayout.uniform(ropecore.axial_spec(8, [8], 100, pairing="half"))

    @ropecore.hookimpl
    def axial_input_positions(self, inputs):
        return ropecore.Positions(np.zeros((inputs.integer("axes", 1), 2), int), 2)


def test_a_plugin_without_a_builder_is_checked_too_and_one_axis_takes_prompts():
    ropecore.registry.register(OneAxis(), "OneAxis")
    try:
        model = ropecore.load({"_class_name": "OneAxis"})
    finally:
        ropecore.registry.unregister("OneAxis")
    assert model.positions([5, 5, 5]).ids.tolist() == [[0, 1, 2]]
    with pytest.raises(PromptError, match="no use for the input 'fps'"):
        model.axial_positions(fps=3)
    with pytest.raises(PluginError, match="2 axes"):
        model.axial_positions(axes=2)


def test_a_long_video_takes_only_its_result_and_nothing_is_kept(load):
    model = load()
    model.axial_positions([[1, 1, 1]], text_length=0)
    tracemalloc.start()
    size = model.axial_positions([[400, 30, 52]], text_length=0).ids.nbytes
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.05 * size and kept < 10_000
