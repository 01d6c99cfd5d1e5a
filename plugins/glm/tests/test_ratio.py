import pytest

import ropecore


def test_an_absurd_ratio_is_refused():
    config = {"model_type": "chatglm", "_name_or_path": "chatglm2-6b", "rope_ratio": 1e-320}
    with pytest.raises(ropecore.ConfigError):
        ropecore.load(config)
