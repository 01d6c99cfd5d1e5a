import pytest

import ropecore


def test_colqwen2_is_refused():
    with pytest.raises(ropecore.ConfigError, match="M-RoPE"):
        ropecore.load({"model_type": "colqwen2"})
