import pytest

import ropecore

BEGIN, END, PATCH = 151652, 151653, 151655
MODEL = ropecore.load({"model_type": "bagel", "llm_config": {"rope_theta": 1e6}})


def test_patches_of_any_id_can_be_marked():
    types = [0, 0, 1, 1, 0, 0]
    placed = MODEL.positions([5, BEGIN, 77, 78, END, 6], mm_token_type_ids=types)
    assert (placed.ids.tolist(), placed.next_position) == ([[0, 1, 1, 1, 1, 2]], 3)


@pytest.mark.parametrize(
    ("tokens", "problem"),
    [
        ([5, PATCH, PATCH, 6], "does not stand between"),
        ([5, BEGIN, PATCH], "does not stand between"),
        ([5, BEGIN, 77, 78, END], "has no image"),
    ],
)
def test_an_image_that_cannot_be_found_whole_is_refused(tokens, problem):
    with pytest.raises(ropecore.PromptError, match=problem):
        MODEL.positions(tokens)
