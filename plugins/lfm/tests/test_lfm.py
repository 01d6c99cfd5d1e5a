import pytest

import ropecore

LINEAR = {"rope_type": "linear", "factor": 2.0}


@pytest.mark.parametrize(
    ("model_type", "values", "message"),
    [
        ("lfm2", {"layer_types": ["conv"]}, "has 1 entries"),
        ("lfm3", {"rope_scaling": LINEAR}, "Use 'proportional'"),
    ],
)
def test_a_bad_value_is_refused(model_type, values, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.load({"model_type": model_type, **values})
