"""Text models and draft heads, against the models that vLLM and SGLang build."""

import pytest
from support.engines import draft_cases, for_each, text_cases
from support.engines.compare import expect_same_rotations
from support.engines.observe import observe

import ropecore


@for_each(text_cases.CASES)
def test_a_model_rotates_as_in_the_engine(case):
    expect_same_rotations(ropecore.load(case.file()), observe(case), sliced=case.sliced)


# Some of SGLang's config classes keep their default base beside the one in the block.
@pytest.mark.filterwarnings("ignore:.*rope_theta is 10000.0, but .*rope_parameters.rope_theta")
@for_each(draft_cases.CASES)
def test_a_draft_head_rotates_as_in_the_engine(case):
    """The engines rewrite a head's config. Both the file and what they make of it must load."""
    observed = observe(case)
    saved = ropecore.load(case.file(), architecture=case.architecture)
    expect_same_rotations(saved, observed, sliced=case.sliced)
    expect_same_rotations(ropecore.load(observed.config), observed, sliced=case.sliced)
