import pytest

import ropecore


def test_the_remote_config_needs_its_language_model():
    with pytest.raises(ropecore.ConfigError, match="llm_config is missing"):
        ropecore.load({"model_type": "internvl_chat"})
