import itertools

import numpy as np
import pytest

from ropecore import PositionBuilder, PromptError
from ropecore.positions.batch import sequence_positions


def placed(shape, times, dtype=np.int64):
    def place(prompt):
        builder = PositionBuilder(prompt, dtype=dtype)
        builder.grid("video", 2, *shape, times)
        return builder.build()

    return sequence_positions(place, [0] * (3 + np.prod(shape)), {})


# The C code copies rows and frames in pieces that double, up to a limit that these straddle.
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (7, 1, 3), (5, 3, 1), (3, 1, 2049), (3, 47, 45), (301, 5, 7), (2, 32, 64)]
)
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_grid_counts_each_axis_from_the_cursor(shape, dtype):
    frames, height, width = shape
    times = np.random.default_rng(frames).integers(3000, size=frames)
    block = np.array(list(itertools.product(times, range(height), range(width)))) + 2
    expected = [[0] * 3, [1] * 3, *block.tolist(), [block.max() + 1] * 3]
    assert placed(shape, times, dtype).ids.T.tolist() == expected


@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize("time", [np.nan, np.inf, -np.inf, 1e30, -1e30])
def test_a_time_out_of_range_is_refused(time, at):
    times = np.arange(3.0)
    times[at] = time
    with pytest.raises(PromptError, match="video at token 2 has times out of range"):
        placed((3, 1, 1), times)
