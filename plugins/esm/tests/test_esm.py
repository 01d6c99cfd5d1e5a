import pytest

import ropecore


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def test_a_misspelled_position_type_warns():
    with pytest.raises(ropecore.ConfigError, match="is not 'rotary', so no layer rotates"):
        assert load("esm", position_embedding_type="rope").rotary() is None
