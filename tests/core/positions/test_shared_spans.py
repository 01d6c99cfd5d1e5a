"""Items whose tokens interleave share one span."""

import pytest

from ropecore import MediaItem, PositionBuilder, PromptError
from ropecore.positions.spans import span_positions

IDS = [0, 7, 8, 8, 7, 0]


def runs(*spans):
    found = []

    def place(prompt):
        found.extend(prompt.media({"video": 7, "audio": 8}))
        return PositionBuilder(prompt).build()

    span_positions(place, IDS, [MediaItem(*span) for span in spans])
    return found


@pytest.mark.parametrize("order", [("video", "audio"), ("audio", "video")])
def test_the_runs_of_a_shared_span_count_once(order):
    want = [("video", 1, 2), ("audio", 2, 4), ("video", 4, 5)]
    assert runs(*[(modality, 1, 4) for modality in order]) == want


@pytest.mark.parametrize("other", [("video", 1, 4), ("audio", 2, 2), ("audio", 1, 3)])
def test_any_other_overlap_is_an_error(other):
    with pytest.raises(PromptError, match="overlaps"):
        runs(("video", 1, 4), ("audio", 1, 4), other)
