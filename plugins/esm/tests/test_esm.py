import pytest

import ropecore


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def test_a_misspelled_position_type_is_refused():
    with pytest.raises(ropecore.ConfigError, match="must be 'rotary'"):
        load("esm", position_embedding_type="rope")
