"""Keys that only the models' original code reads."""

import pytest

import ropecore

NOMIC = {"model_type": "nomic_bert", "n_embd": 64, "n_head": 4, "rotary_emb_base": 500}


def spec(config, **options):
    return ropecore.load(config, **options).specs["default"]


@pytest.mark.parametrize(
    "scaling", [{"rotary_scaling_factor": 3}, {"rope_scaling": {"type": "dynamic", "factor": 3}}]
)
@pytest.mark.parametrize(("length", "alpha"), [(512, 1), (1024, 4), (4096, 22)])
def test_nomics_dynamic_scaling_starts_at_the_trained_length(scaling, length, alpha):
    lengths = {"n_positions": 8192, "max_trained_positions": 512}
    base = 500 * alpha ** (16 / 14)
    got = spec(NOMIC | lengths | scaling, fixed_length=length)
    assert got.inv_freq == pytest.approx([base ** (-i / 8) for i in range(8)])


def test_nomics_fraction_and_pairing():
    got = spec(NOMIC | {"rotary_emb_fraction": 0.5, "rotary_emb_interleaved": True})
    assert (got.rotary_dim, got.pairing) == (8, "adjacent")
    with pytest.raises(ropecore.ConfigError, match="rotary_dim disagrees"):
        spec(NOMIC | {"rotary_emb_fraction": 0.5, "rotary_dim": 4})
    assert not ropecore.load(NOMIC | {"rotary_emb_fraction": 0.0}).specs
    for fraction in (0.01, 1e308):
        with pytest.raises(ropecore.ConfigError, match="rotary_emb_fraction must be"):
            spec(NOMIC | {"rotary_emb_fraction": fraction})
    with pytest.raises(ropecore.ConfigError, match="xPos"):
        spec(NOMIC | {"rotary_emb_scale_base": 512})


@pytest.mark.parametrize("model_type", ["gte", "new"])
def test_gtes_ntk_slows_the_fastest_pair_too(model_type):
    config = {"model_type": model_type, "rope_theta": 300}
    got = spec(config, rope_scaling={"type": "ntk", "factor": 2})
    assert got.inv_freq == pytest.approx([600 ** (-i / 32) / 2 ** (1 / 32) for i in range(32)])


def test_an_unknown_kind_of_position_is_not_taken_for_gtes_rotary():
    with pytest.raises(ropecore.ConfigError, match="position_embedding_type must be 'rope'"):
        ropecore.load({"model_type": "new", "position_embedding_type": "alibi"})
