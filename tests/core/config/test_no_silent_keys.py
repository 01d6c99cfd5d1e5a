"""A rope key that a user adds changes the rotation, warns or is refused, in every model type."""

import warnings

import pytest

import ropecore

# At the top of these configs, a base or a fraction belongs to the vision or audio part.
OWN_ROPE = {"molmo3", "musicflamingo"}
# This draft head shares its target's config, and its own base is under another key.
OF_THE_TARGET = {"iquest_q1_mtp"}
# The fraction is that of the linear layers, and by default these have no rotary.
OF_OTHER_LAYERS = {"ming_v3_asr"}


def outcome(config):
    """The specs, or None if loading said anything."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ropecore.RopeWarning)
        try:
            return dict(ropecore.load(config).specs)
        except (ropecore.ConfigError, ropecore.RopeWarning):
            return None


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"rope_theta": 1234}, OWN_ROPE | OF_THE_TARGET),
        ({"partial_rotary_factor": 0.375}, OWN_ROPE | OF_OTHER_LAYERS),
        ({"rope_scaling": {"rope_type": "linear", "factor": 3}}, set()),
    ],
)
def test_an_added_key_is_never_lost(keys, expected):
    bare = {name: outcome({"model_type": name}) for name in ropecore.registry.architectures()}
    rotating = {name: specs for name, specs in bare.items() if specs and name.islower()}
    assert len(rotating) > 250
    lost = {name for name in rotating if outcome({"model_type": name} | keys) == rotating[name]}
    assert lost == expected
