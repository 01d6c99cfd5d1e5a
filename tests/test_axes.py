import itertools

from ropecore.axes import fit_interleaved, interleaved_axes


def test_fitted_sections_give_each_axis_its_turns_among_the_pairs():
    for *sections, pairs in itertools.product(range(3), range(5), range(5), range(1, 14)):
        want = [0] * pairs
        for axis in (1, 2):
            for pair in range(axis, min(3 * sections[axis], pairs), 3):
                want[pair] = axis
        assert list(interleaved_axes(fit_interleaved(sections, pairs))) == want
