import pytest

import ropecore


def load(**text):
    return ropecore.load({"model_type": "llama4", "text_config": {"num_hidden_layers": 4, **text}})


def test_an_empty_list_means_every_fourth_layer():
    assert load(no_rope_layers=[]).layers == ("default", "default", "default", None)


@pytest.mark.parametrize("flags", [[1, 0], [0, 1, 2, 3]])
def test_a_short_list_or_a_list_of_indices_is_refused(flags):
    with pytest.raises(ropecore.ConfigError, match=r"text_config\.no_rope_layers"):
        load(no_rope_layers=flags)


def test_metas_name_for_the_interval_must_agree():
    assert load(nope_layer_interval=4).layers == load().layers
    with pytest.raises(ropecore.ConfigError, match="nope_layer_interval is 2, but the model uses"):
        load(nope_layer_interval=2)
