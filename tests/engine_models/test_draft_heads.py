"""The engines rewrite a draft head's config. What they make of it must load too."""

from support.engines import draft_cases, for_each
from support.engines.compare import expect_same_rotations
from support.engines.observe import observe

import ropecore

# These config classes keep their default base beside the one in the block.
STALE_BASES = {
    "sglang-DFlashLagunaForCausalLM": ["rope_theta"],
    "sglang-Qwen3_5ForCausalLMMTP": ["text_config.rope_theta"],
}


@for_each(draft_cases.CASES)
def test_a_rewritten_config_rotates_as_in_the_engine(case):
    observed = observe(case)
    model = ropecore.load(observed.config, ignore=STALE_BASES.get(case.name, ()))
    expect_same_rotations(model, observed, sliced=case.sliced)
