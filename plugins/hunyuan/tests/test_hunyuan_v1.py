import re

import pytest

import ropecore

HUNYUAN = {"model_type": "hunyuan_v1_dense", "rope_scaling": {"type": "dynamic", "alpha": 1000}}


def test_hunyuan_names_the_base_that_stands_in_for_a_lost_alpha():
    with pytest.raises(ropecore.ConfigError, match="alpha would be ignored") as caught:
        ropecore.load(HUNYUAN, rope_scaling={"rope_type": "linear", "factor": 2})
    base = float(re.search(r"rope_theta to ([\d.]+\d)", str(caught.value))[1])
    remedied = ropecore.load({"model_type": "hunyuan_v1_dense", "rope_theta": base})
    want = ropecore.load(HUNYUAN).rotary().spec.inv_freq
    assert remedied.rotary().spec.inv_freq == pytest.approx(want)
