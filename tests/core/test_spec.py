"""A spec's limits, its channels, and the two formats in which it is written."""

import pickle

import pytest
from support import float64
from support.rotations import SPECS, STEPPED, plain

from ropecore import ConfigError, RotarySpec
from ropecore.spec import pair_channels


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"head_dim": 65_538}, "head_dim is 65538.* 2 to 65536"),
        ({"head_dim": 10**12}, "head_dim is 1000000000000"),
        ({"blocks": 3}, "blocks is 3, which does not divide the 4 pairs"),
        ({"blocks": 0}, "blocks is 0"),
        ({"second_inv_freq": [1.0]}, "second_inv_freq needs 4"),
        ({"second_inv_freq": [1.0, 2, 3, float("nan")]}, "second_inv_freq holds nan"),
    ],
)
def test_invalid_fields(fields, message):
    assert RotarySpec(head_dim=65_536, inv_freq=[1.0]).head_dim == 65_536
    with pytest.raises(ConfigError, match=message):
        plain(8).replace(**fields)


def test_a_second_frequency_cannot_follow_the_length():
    with pytest.raises(ConfigError, match="does not follow the length"):
        STEPPED.replace(second_inv_freq=[0.5] * 6)


@pytest.mark.parametrize("name", SPECS)
def test_each_channel_is_where_the_definition_puts_it(name):
    expected = [each.tolist() for each in float64.channels(SPECS[name])]
    assert [list(each.indices) for each in pair_channels(SPECS[name])] == expected


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_survives_a_pickle(name):
    spec = SPECS[name]
    assert pickle.loads(pickle.dumps(spec)) == spec


def test_new_fields_that_change_nothing_are_dropped():
    spec = plain(8, pairing="adjacent")
    assert spec.replace(blocks=2, second_inv_freq=spec.inv_freq) == spec
