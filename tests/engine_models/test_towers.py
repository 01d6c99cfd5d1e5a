"""The vision towers that only the engines have, against vLLM's."""

from functools import partial
from types import SimpleNamespace

from support.engines import for_each
from support.engines.towers import TOWERS, reference

from ropecore_tools.kit import axial_checks, rotation_checks
from ropecore_tools.kit.recorder import answers_of, sample_of


@for_each(TOWERS)
def test_a_tower_rotates_as_in_the_engine(case):
    for config in (case.example, *case.also.values()):
        about = SimpleNamespace(name=case.name, architecture=case.name, config=config)
        sample = sample_of(about, answers_of(partial(reference, case), config, None))
        rotation_checks.rotations(sample)
        rotation_checks.attention(sample)
        axial_checks.angles(sample)
