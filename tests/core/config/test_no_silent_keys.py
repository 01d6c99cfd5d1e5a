"""A rope key that a user adds changes the rotation or is refused, in every model type."""

import pytest

import ropecore

# At the top of these configs, a base or a fraction belongs to the vision or audio part.
OWN_ROPE = {"molmo3", "musicflamingo"}
# This draft head shares its target's config, and its own base is under another key.
OF_THE_TARGET = {"iquest_q1_mtp"}
# The fraction is that of the linear layers, and by default these have no rotary.
OF_OTHER_LAYERS = {"ming_v3_asr"}


def outcome(config):
    """The specs, or None if it is refused."""
    try:
        return dict(ropecore.load(config).specs)
    except ropecore.ConfigError:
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


@pytest.mark.slow
def test_no_default_config_of_transformers_needs_a_waiver():
    from transformers import CONFIG_MAPPING, AutoConfig

    loaded = 0
    for model_type in filter(ropecore.registry.supports, CONFIG_MAPPING):
        try:
            config = AutoConfig.for_model(model_type)
        except Exception:  # It has no complete default.
            continue
        try:
            loaded += bool(ropecore.load(config))
        except ropecore.ConfigError as error:  # Some defaults describe no model that can run.
            assert "ignore=" not in str(error) and "looks like" not in str(error)
    assert loaded > 250
