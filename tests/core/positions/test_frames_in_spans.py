"""Explicit spans say which item a frame belongs to."""

import pytest

from ropecore import GridRule, MediaItem, PromptError, grid_positions
from ropecore.positions.spans import span_positions

IDS = [7, 0] * 4  # four frames of one token, with text between them


def times(*spans):
    def place(prompt):
        rules = {"video": GridRule("grid", per_frame=True)}
        return grid_positions(prompt, prompt.media({"video": 7}), rules)

    items = [MediaItem("video", start, length, {"grid": grid}) for start, length, grid in spans]
    return span_positions(place, IDS, items).ids[0].tolist()


def test_a_short_span_does_not_borrow_from_a_long_one():
    with pytest.raises(PromptError, match=r"video 0 needs 2 frames .* has 1 frames"):
        times((0, 2, [2, 1, 1]), (2, 6, [2, 1, 1]))


@pytest.mark.parametrize(
    "spans",
    [
        [(0, 4, [2, 1, 1]), (4, 4, [2, 1, 1])],
        [(0, 8, [[2, 1, 1], [2, 1, 1]])],
        [(0, 1, [2, 1, 1]), (2, 1, None), (4, 1, [2, 1, 1]), (6, 1, None)],
    ],
)
def test_a_span_may_hold_one_item_several_or_one_frame(spans):
    assert times(*spans) == list(range(8))
