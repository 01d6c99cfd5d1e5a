"""The reference rotation itself: it follows transformers, and says when it cannot."""

import math

import pytest
import torch
from support.differential import needs_transformers

from ropecore.testing import from_transformers
from ropecore_tools.kit.transformers_model import NoReference
from ropecore_tools.kit.transformers_rotary import Driver

pytestmark = needs_transformers

ONE = torch.tensor([[1]])
SMALL = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 4}


def reference_rotation(config, layer, positions, x):
    return Driver(config).rotate(layer, positions, x)


@pytest.mark.parametrize(
    ("config", "partner"),
    [
        ({"model_type": "llama"}, 4),
        ({"model_type": "cohere"}, 1),
        ({"model_type": "phi"}, 2),
        # Its apply function moves the channels, and the reference puts them back.
        ({"model_type": "deepseek_v3", "qk_rope_head_dim": 8, "num_key_value_heads": 4}, 1),
    ],
)
def test_the_first_channel_turns_towards_its_partner(config, partner):
    want = torch.zeros(1, 8)
    want[0, 0], want[0, partner] = math.cos(1), math.sin(1)
    torch.testing.assert_close(reference_rotation(SMALL | config, 0, ONE, torch.eye(1, 8)), want)


def test_a_layer_without_rotary_changes_nothing():
    config, x = SMALL | {"model_type": "smollm3"}, torch.ones(1, 8)
    assert reference_rotation(config, 3, ONE, x) is None
    assert not torch.equal(reference_rotation(config, 2, ONE, x), x)


def test_weights_that_transformers_permutes_are_described_as_stored():
    (layer, *_) = from_transformers({"model_type": "gradium_phonon_tts"}).layers
    assert layer(2).pairing == "adjacent"


def test_a_wrong_head_size_fails():
    with pytest.raises(NoReference, match="heads of 8, not 16"):
        reference_rotation(SMALL | {"model_type": "llama"}, 0, ONE, torch.ones(1, 16))


@pytest.mark.parametrize(
    ("config", "layer", "reason"),
    [
        ({"model_type": "novel"}, 0, "no model type 'novel'"),
        ({"model_type": "bert"}, 0, "no layer of BertModel calls a rotary function"),
        ({"model_type": "llama", "hidden_size": "wide"}, 0, "rejects the config"),
    ],
)
def test_no_reference(config, layer, reason):
    with pytest.raises(NoReference, match=reason):
        reference_rotation(SMALL | config, layer, ONE, torch.ones(1, 8))
