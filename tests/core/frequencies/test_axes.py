import itertools

import pytest

import ropecore
from ropecore.frequencies.axes import fit_interleaved, interleaved_axes


def test_fitted_sections_give_each_axis_its_turns_among_the_pairs():
    for *sections, pairs in itertools.product(range(3), range(5), range(5), range(1, 14)):
        want = [0] * pairs
        for axis in (1, 2):
            for pair in range(axis, min(3 * sections[axis], pairs), 3):
                want[pair] = axis
        assert list(interleaved_axes(fit_interleaved(sections, pairs))) == want


def load(**rope):
    text = {"head_dim": 16, "rope_parameters": rope}
    return ropecore.load({"model_type": "qwen3_vl", "text_config": text})


def test_default_sections_are_fitted_without_a_warning():
    assert load().rotary().spec.axes == (0, 1, 2, 0, 1, 2, 0, 1)


def test_written_sections_must_sum_to_the_pairs_unless_they_are_the_default():
    assert load(mrope_section=[24, 20, 20]).specs == load().specs
    with pytest.raises(ropecore.ConfigError, match="sums to 4; it must sum to 8"):
        load(mrope_section=[1, 2, 1])


def test_without_a_model_to_follow_sections_must_sum_to_the_pairs():
    scaling = {"mrope_section": [1, 2, 1], "mrope_interleaved": True}
    with pytest.raises(ropecore.ConfigError, match="must sum to 8"):
        ropecore.get_rope(head_dim=16, rope_scaling=scaling)
