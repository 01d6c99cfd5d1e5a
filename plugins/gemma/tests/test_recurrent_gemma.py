import pytest

import ropecore


def test_an_empty_cycle_of_blocks_is_refused():
    with pytest.raises(ropecore.ConfigError, match="block_types"):
        ropecore.load({"model_type": "recurrent_gemma", "block_types": []})
