import pickle
import random

import numpy as np
import pytest
import torch

import ropecore
from ropecore import MediaItem, Positions, PromptError, step_positions


def request(rng, dtype):
    """Random positions, and the table of their first 40 tokens, written out one by one."""
    length, planned = rng.randint(0, 12), rng.choice([0, 0, 4])
    unit = 1 if dtype is np.int64 else 0.25
    table = [[rng.randint(-9, 99) * unit for _ in range(3)] for _ in range(length + planned)]
    following = rng.randint(0, 99) * unit
    table += [[following + i] * 3 for i in range(40 - len(table))]
    ids = np.array(table, dtype).T
    future = ids[:, length : length + planned] if planned else None
    return Positions(ids[:, :length], following, future), torch.tensor(ids)


@pytest.mark.parametrize("dtypes", [[np.int64], [np.float32], [np.float64], [np.int64, np.float32]])
def test_a_step_joins_the_ranges_of_its_requests(dtypes):
    rng = random.Random(0)
    for _ in range(60):
        held, tables = zip(
            *(request(rng, dtype) for dtype in dtypes * rng.randint(1, 6)), strict=True
        )
        starts = [rng.randint(0, 20) for _ in held]
        stops = [start + rng.choice([0, 1, 1, 20]) for start in starts]
        want = torch.cat([t[:, a:b] for t, a, b in zip(tables, starts, stops, strict=True)], 1)
        kind = rng.choice([list, np.uint8, torch.IntTensor])
        torch.testing.assert_close(
            step_positions(held, kind(starts), kind(stops)), want, atol=0, rtol=0
        )


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_at_takes_indices_in_any_order_repeated_or_past_the_prompt(dtype):
    rng = random.Random(1)
    for _ in range(60):
        positions, table = request(rng, dtype)
        indices = [rng.randrange(40) for _ in range(rng.randint(0, 30))]
        torch.testing.assert_close(positions.at(indices), table[:, indices], atol=0, rtol=0)


def test_pickled_positions_keep_their_future():
    positions = Positions([[0, 1], [0, 1]], 9, future=[[2, 2], [2, 3]])
    again = pickle.loads(pickle.dumps(positions))
    assert again.slice(0, 6).tolist() == [[0, 1, 2, 2, 9, 10], [0, 1, 2, 3, 9, 10]]
    assert again.delta == 5


def test_large_integer_positions_stay_exact():
    positions = Positions([[0]], 2**52 + 1)
    assert step_positions([positions], [3], [4]).item() == positions.at([3]).item() == 2**52 + 3


def test_a_step_with_no_tokens_is_empty():
    assert step_positions([], [], []).shape == (1, 0)
    assert step_positions([Positions([[0], [0]], 1)], [5], [5]).shape == (2, 0)


ONE, TWO = Positions([[0]], 1), Positions([[0], [0]], 1)


@pytest.mark.parametrize(
    ("held", "starts", "stops", "message"),
    [
        ([ONE, ONE], [0, 3], [1, 2], "Request 1 asks for tokens 3 to 2"),
        ([ONE], [-1], [1], "0 <= start"),
        ([ONE], [0, 1], [1], r"starts has the shape \[2\], for 1 requests"),
        ([ONE], [0], [1.5], "whole numbers"),
        ([ONE], [0], [2**40], "the limit is"),
        ([ONE, TWO], [0, 0], [1, 1], r"different numbers of axes: \[1, 2\]"),
        ([ONE.ids], [0], [1], "must list Positions"),
        (ONE, [0], [1], "must list Positions"),
    ],
)
def test_a_bad_step_is_refused(held, starts, stops, message):
    with pytest.raises(PromptError, match=message):
        step_positions(held, starts, stops)


@pytest.mark.parametrize("indices", [[-1], [[0]], 0, [True], [0.5], [2**60]])
def test_bad_indices_are_refused(indices):
    with pytest.raises(PromptError, match="indices is"):
        ONE.at(indices)


def test_a_text_model_counts_through_spans():
    model = ropecore.load({"model_type": "llama"})
    image = MediaItem("image", 1, 2, {"image_grid_thw": [1, 2, 4]})
    assert model.span_positions([1, 2, 2, 3], [image]).slice(0, 5).tolist() == [[0, 1, 2, 3, 4]]
    with pytest.raises(PromptError, match="outside the prompt"):
        model.span_positions([1, 2], [image])


def test_the_requests_may_be_a_view_of_the_engines_table():
    running = {"a": Positions([[0, 1, 1]], 2), "b": Positions([[0]], 1)}
    assert step_positions(running.values(), [1, 4], [3, 5]).tolist() == [[1, 1, 4]]
