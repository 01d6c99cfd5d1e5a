import pytest

import ropecore


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def spec(model_type, **values):
    return load(model_type, **values).rotary().spec


@pytest.mark.parametrize("model_type", ["apertus", "ministral3", "gpt_neox"])
def test_a_written_base_is_never_lost(model_type):
    changed = spec(model_type, rope_theta=555.0).scaling
    assert (changed.base, changed.rope_type) == (555, spec(model_type).scaling.rope_type)
