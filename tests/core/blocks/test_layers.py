import pytest

import ropecore
from ropecore import LayerPattern, TextModel


def model(**pattern):
    types = {"a": True, "b": True, "S": True, "x": False}
    pattern = LayerPattern(**{"usual": "a", "special": "S"} | pattern)
    return TextModel(head_dim=8, layers=7, layer_types=types, pattern=pattern)


@pytest.mark.parametrize(
    ("pattern", "config", "layers"),
    [
        ({}, {}, "aaaaaaa"),
        ({"period": 3}, {}, "aaSaaSa"),
        ({"period": 3, "phase": 0}, {}, "SaaSaaS"),
        ({"period": 3, "period_key": "every"}, {"every": 2}, "aSaSaSa"),
        ({"period": 4, "at": [0, -1, 99]}, {}, "SaaSaaS"),
        ({"at": lambda config, count: [count // 2]}, {}, "aaaSaaa"),
        ({"usual": ["a", "b", "x"], "at": [0]}, {}, "Sb-ab-a"),
        ({"period": 2, "aliases": {"c": "S"}}, {"layer_types": list("cbxaaaabb")}, "Sb-aaaa"),
        ({"keys": ["blocks"]}, {"blocks": list("bbbbbba")}, "bbbbbba"),
    ],
)
def test_each_layers_type(pattern, config, layers, load_with):
    assert "".join(name or "-" for name in load_with(model(**pattern), **config).layers) == layers


def test_a_short_list_is_refused_under_its_own_key(load_with):
    with pytest.raises(ropecore.ConfigError, match="blocks has 1 entries"):
        load_with(model(keys=["layer_types", "blocks"]), blocks=["a"])


def test_a_pattern_needs_the_number_of_layers(load_with):
    block = TextModel(head_dim=8, layer_types={"a": True}, pattern=LayerPattern(usual="a"))
    with pytest.raises(ropecore.ConfigError, match="num_hidden_layers is missing"):
        load_with(block)
