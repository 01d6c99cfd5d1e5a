import math

import pytest

import ropecore

META = {"dim": 4096, "n_heads": 32, "n_layers": 4, "multiple_of": 1024, "rope_theta": 5e5}
MISTRAL = {"dim": 512, "n_heads": 4, "n_layers": 4, "hidden_dim": 1024, "norm_eps": 1e-5}


def spec(params, **options):
    return ropecore.load(params, **options).specs["default"]


def test_the_flag_is_the_scaling_of_the_converted_config_but_pairs_are_adjacent():
    block = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    converted = {"model_type": "llama", "rope_theta": 5e5, "max_position_embeddings": 8192}
    want = spec(converted | {"rope_scaling": block}).replace(pairing="adjacent")
    assert spec(META | {"use_scaled_rope": True}) == want


def test_a_factor_that_the_file_does_not_determine_is_refused_and_can_be_given():
    small = META | {"dim": 2048, "use_scaled_rope": True}
    with pytest.raises(ropecore.ConfigError, match=r"use_scaled_rope is true.*the factor"):
        spec(small)
    given = spec(small, rope_scaling={"factor": 32})
    assert given == spec(small | {"rope_scaling_factor": 32})
    assert given.inv_freq[-1] == pytest.approx(5e5 ** (-31 / 32) / 32)


def test_only_the_earliest_files_may_leave_out_the_base():
    assert spec(MISTRAL | {"sliding_window": 4096}).scaling.base == 1e4
    with pytest.raises(ropecore.ConfigError, match="rope_theta is missing"):
        spec(MISTRAL)


def test_a_file_with_a_model_type_and_other_parts():
    tower = {"hidden_size": 64, "rope_theta": 1e4}
    yarn = {"factor": 16, "original_max_position_embeddings": 4096}
    extras = {"model_type": "transformer", "vision_encoder": tower, "yarn": yarn, "rope_theta": 1e6}
    got = spec(MISTRAL | extras)
    assert (got.scaling.base, got.scale) == (1e6, pytest.approx(1 + 0.1 * math.log(16)))


def test_learned_frequencies_are_refused_and_so_is_an_unknown_yarn_key():
    with pytest.raises(ropecore.ConfigError, match="learned"):
        spec(META | {"lerope": True})
    with pytest.raises(ropecore.ConfigError, match=r"yarn\.gamma"):
        spec(META | {"yarn": {"factor": 2, "original_max_position_embeddings": 64, "gamma": 1}})


@pytest.mark.parametrize(
    ("keys", "runtime"),
    [({"use_hf_rope": True}, "ExecuTorch"), ({"inter_dim": 64, "n_dense_layers": 1}, "DeepSeek")],
)
def test_another_runtimes_file_is_refused(keys, runtime):
    with pytest.raises(ropecore.ConfigError, match=f"{runtime}.*config.json"):
        spec(META | keys)


def test_the_tower_of_a_params_file_pairs_adjacent_channels():
    tower = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2, "rope_theta": 16}
    got = spec(MISTRAL | {"rope_theta": 1e6, "vision_encoder": tower}, part="vision")
    assert (got.pairing, got.axes) == ("adjacent", (0,) * 4 + (1,) * 4)
    assert got.inv_freq == pytest.approx([2 ** (-i / 2) for i in (0, 2, 4, 6, 1, 3, 5, 7)])


@pytest.mark.parametrize("names", [{"model_type": "openlm"}, {"architectures": ["OpenLMModel"]}])
def test_an_unknown_model_with_the_same_sizes_is_refused(names):
    sizes = {"dim": 64, "n_heads": 2, "n_layers": 2, "norm_eps": 1e-5, "model_type": "transformer"}
    assert ropecore.load(sizes).rotary().spec.pairing == "adjacent"
    with pytest.raises(ropecore.ConfigError, match="which no plugin knows"):
        ropecore.load(sizes | names)
