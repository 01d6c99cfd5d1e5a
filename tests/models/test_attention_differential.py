"""Each language model's step before attention, against its own layers in transformers."""

import pytest
from support import families_cases, table_cases
from support.attention_cases import other_branch, small
from support.differential import assert_attends_as_transformers, needs_transformers, refusal

import ropecore

pytestmark = [needs_transformers, pytest.mark.slow]

MODEL_TYPES = {*table_cases.TEXT_MODELS, *families_cases.MODEL_TYPES}
MODEL_TYPES |= {"glm", "glm4", "glm4_moe", "qwen2", "qwen2_moe"}
# The kit cannot run the attention of these. Two are refused, and RoFormer's vectors hold its step.
NOT_RUN = {"deepseek_v4", "roformer", "zaya"}


@pytest.mark.parametrize("model_type", sorted(MODEL_TYPES - NOT_RUN))
def test_the_branch_that_the_vectors_example_does_not_take(model_type, tmp_path):
    config = other_branch(small(model_type))
    steps = assert_attends_as_transformers(config, tmp_path)
    is_inexpressible = any(isinstance(step, str) for step in steps.values())
    assert bool(refusal(ropecore.load(config))) == is_inexpressible


def test_olmoe_is_refused_only_with_a_clip(tmp_path):
    config = small("olmoe") | {"clip_qkv": 0.5}
    assert isinstance(assert_attends_as_transformers(config, tmp_path)[0], str)
    assert "clip_qkv" in refusal(ropecore.load(config))
