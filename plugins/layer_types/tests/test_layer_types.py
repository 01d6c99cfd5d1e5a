"""The keys of released checkpoints that transformers 5.27 ignores or loses, and the refusals."""

import pytest

import ropecore

SLIDING, FULL = "sliding_attention", "full_attention"
LINEAR = {"rope_type": "linear", "factor": 2}


def load(model_type, scaling=None, **keys):
    config = {"model_type": model_type, "num_hidden_layers": 4, **keys}
    return ropecore.load(config, rope_scaling=scaling)


def bases(model):
    """Each layer's base, from its second frequency."""
    specs = [model.specs.get(name) for name in model.layers]
    return [spec and round(spec.inv_freq[1] ** -len(spec.inv_freq)) for spec in specs]


@pytest.mark.parametrize("keys", [{"rope_theta": 700}, {"rope_parameters": {"rope_theta": 700}}])
def test_olmo3_has_one_base_for_both_layer_types(keys):
    assert bases(load("olmo3", **keys)) == [700] * 4


def test_mimo_reads_the_keys_of_its_remote_code():
    keys = {"rope_theta": 700, "swa_rope_theta": 300, "hybrid_layer_pattern": [1, 0, 0, 1]}
    assert bases(load("mimo_v2_flash", **keys)) == [300, 700, 700, 300]


def test_modernbert_takes_a_null_local_base_for_the_global_one():
    assert bases(load("modernbert", global_rope_theta=700, local_rope_theta=None)) == [700] * 4


def test_step3_reads_which_layers_rotate_and_which_are_scaled():
    keys = {"layer_types": [FULL, SLIDING] * 2, "use_rope_layers": [True, True, False, True]}
    model = load("step3p5", LINEAR, yarn_only_types=[SLIDING], **keys)
    assert model.layers == (FULL, SLIDING, None, SLIDING)
    assert [model.specs[name].inv_freq[0] for name in (FULL, SLIDING)] == [1, 0.5]


@pytest.mark.parametrize(
    ("model_type", "fastest"),
    [
        ("laguna", [1, 0.5]),
        ("mellum", [1, 0.5]),
        ("modernbert", [0.5, 0.5]),
        ("beam", [0.5, None]),
    ],
)
def test_which_layers_a_flat_scaling_reaches(model_type, fastest):
    model = load(model_type, LINEAR, layer_types=[SLIDING, FULL] * 2)
    assert [rope and rope.spec.inv_freq[0] for rope in map(model.rotary, (0, 1))] == fastest


def test_a_flat_scaling_keeps_the_familys_base_and_fraction():
    spec = load("laguna", rope_scaling=LINEAR).rotary().spec
    assert spec.inv_freq == pytest.approx([500_000 ** (-i / 32) / 2 for i in range(32)])


def test_granite_warns_of_a_base_that_its_list_overrides():
    with pytest.warns(ropecore.RopeWarning, match="layer_rope_theta was used"):
        model = load("granite_swa", {"rope_theta": 900}, layer_rope_theta=[0, 300, 700, 300])
    assert bases(model) == [None, 300, 700, 300]


@pytest.mark.parametrize(
    ("model_type", "keys", "reason"),
    [
        ("lfm3", {"rope_scaling": LINEAR}, "Use 'proportional'"),
        ("mimo_v2_flash", {"swa_head_dim": 128}, "swa_head_dim is 128"),
        ("step3p5", {"rope_theta": [300, 700, 300, 300]}, "is 700 for layer 1, but 300"),
        ("step3p5", {"partial_rotary_factors": [1]}, "partial_rotary_factors has 1 entries"),
        ("step3p5", {"use_rope_layers": [True]}, "use_rope_layers must be"),
        ("granite_swa", {"layer_rope_theta": [0, 1, 0, 1]}, "layer_rope_theta holds 1"),
    ],
)
def test_refusals(model_type, keys, reason):
    with pytest.raises(ropecore.ConfigError, match=reason):
        load(model_type, **keys)


def test_step3_warns_of_one_fraction_beside_the_list():
    with pytest.warns(ropecore.RopeWarning, match="partial_rotary_factors was used"):
        model = load("step3p5", partial_rotary_factors=[0.5] * 4, partial_rotary_factor=0.25)
    assert model.rotary().spec.rotary_dim == 64


def test_modernbert_warns_of_a_base_that_it_does_not_read():
    with pytest.warns(ropecore.RopeWarning, match="rope_theta was ignored: set global_rope_theta"):
        assert bases(load("modernbert", rope_theta=700)) == [160_000, 10_000, 10_000, 160_000]
