import numpy as np

from ropecore import PositionBuilder
from ropecore.positions.batch import sequence_positions


def test_future_columns_come_between_the_prompt_and_the_text_after_it():
    def place(prompt):
        builder = PositionBuilder(prompt, axes=2)
        builder.cursor = builder.text_until(2) + 5
        return builder.build(future=np.array([[2, 2], [2, 3]]))

    positions = sequence_positions(place, [10, 11], {})
    assert positions.slice(0, 6).tolist() == [[0, 1, 2, 2, 7, 8], [0, 1, 2, 3, 7, 8]]
