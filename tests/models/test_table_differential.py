"""The plain text models and the wrappers, against the config and rotary code of transformers."""

import pytest
from support.differential import YARN, assert_matches_transformers, needs_transformers, saved_config
from support.table_cases import (
    NEEDS,
    TEXT_MODELS,
    WRAPPERS,
    language_section,
    table_variants,
    wrapper_variants,
)

import ropecore

pytestmark = [needs_transformers, pytest.mark.slow]

SMALL = {"hidden_size": 256, "num_attention_heads": 4, "num_hidden_layers": 5}
MAMBA = "mamba"
# transformers permutes its weights on loading. Its vectors hold the stored pairing.
PERMUTED = "gradium_phonon_tts"


@pytest.mark.parametrize("model_type", [name for name in TEXT_MODELS if name != PERMUTED])
def test_text_model(model_type):
    for name, config in table_variants(model_type).items():
        print(name)
        # HRM runs its layers several times over, so it counts more than transformers builds.
        model = assert_matches_transformers(config, [0] if model_type == "hrm_text" else None)
        assert any(model.layers), "a config in which nothing rotates proves nothing"


@pytest.mark.parametrize("model_type", WRAPPERS)
def test_wrapper(model_type):
    """The wrapper gives what its language model gives, with the keys that transformers fills in."""
    for name, config in wrapper_variants(model_type).items():
        model, inner = ropecore.load(config), ropecore.load(language_section(config))
        assert (model.layers, model.context_length) == (inner.layers, inner.context_length), name
        assert not model.supports_mrope
        for key, spec in inner.specs.items():
            assert model.specs[key] == spec.replace(axes=()), name


@pytest.mark.parametrize("model_type", ["llava", "mistral3", "mllama", "minicpmv4_6", "t5gemma"])
def test_wrapper_end_to_end(model_type):
    assert_matches_transformers(wrapper_variants(model_type)["changed"])


@pytest.mark.parametrize(
    ("model_type", "values"),
    [
        ("llama", {"rope_theta": 555.0, "rope_scaling": {"type": "linear", "factor": 2.0}}),
        ("llama", {"head_dim": 40, "rope_scaling": {"type": "dynamic", "factor": 2.0}}),
        ("qwen3", {"head_dim": 40}),
        ("gpt_neox", {"rotary_pct": 0.5, "rotary_emb_base": 555}),
        ("gpt_oss", {"rope_scaling": {"rope_type": "default"}}),
        ("gpt_oss", {"rope_scaling": None}),
        ("ministral3", {"rope_parameters": YARN | {"llama_4_scaling_beta": 0.1}}),
        (
            "moonshine_streaming",
            {"num_key_value_heads": 4, "rope_parameters": {"rope_theta": 555.0}},
        ),
        ("gptj", {"rotary_dim": 16}),
        ("phi", {"partial_rotary_factor": 0.25}),
        ("minimax_m2", {"rotary_dim": 32}),
        ("jetmoe", {"kv_channels": 32}),
        ("recurrent_gemma", {"head_dim": 32, "block_types": ["attention", "recurrent"]}),
        ("falcon", {"n_embed": 71 * 8}),
        ("falcon", {"alibi": True}),
        ("esm", {"position_embedding_type": "absolute"}),
        ("esm", {"rope_theta": 555.0}),
        ("granitemoehybrid", {"num_hidden_layers": 3, "position_embedding_type": "nope"}),
        ("olmo_hybrid", {"rope_parameters": {"rope_theta": None}}),
        ("olmo_hybrid", {"rope_theta": None}),
        ("olmo_hybrid", {"rope_parameters": None, "num_hidden_layers": 3}),
        ("zamba2", {"layers_block_type": [MAMBA, "hybrid", MAMBA, MAMBA, "hybrid"]}),
        ("zamba2", {"layers_block_type": [MAMBA] + ["hybrid"] * 4, "use_mem_rope": False}),
        ("lfm2", {"full_attn_idxs": [1, 4]}),
        ("qwen3_next", {"full_attention_interval": 2}),
        ("mllama_text_model", {"cross_attention_layers": [0, 2]}),
    ],
)
def test_keys_that_one_family_reads(model_type, values):
    sizes = {} if model_type in ("gptj", "jetmoe") or "n_embed" in values else SMALL
    config = {"model_type": model_type, **NEEDS.get(model_type, {}), **sizes, **values}
    assert_matches_transformers(config)


@pytest.mark.parametrize("model_type", ["llama", "mistral", "gemma2", "cohere"])
def test_a_fraction_is_refused_where_the_model_ignores_it(model_type):
    plain = {"model_type": model_type, "num_hidden_layers": 1}
    config = plain | {"partial_rotary_factor": 0.5}
    with pytest.raises(ropecore.ConfigError, match=r"partial_rotary_factor is 0\.5"):
        ropecore.load(config)
    assert_matches_transformers(plain, reference_config=config)


def test_the_minimax_indexer():
    config = {
        "model_type": "minimax_m3_vl_text",
        "num_hidden_layers": 2,
        "partial_rotary_factor": 0.5,
        "sparse_attention_config": {"sparse_attention_freq": [0, 1], "sparse_index_dim": 96},
    }
    assert assert_matches_transformers(config, ["indexer", 1]).specs["indexer"].head_dim == 96


def test_hrm_counts_layers_as_transformers_does():
    values = {"num_hidden_layers": 3, "H_cycles": 2, "L_cycles": 4}
    saved = saved_config("hrm_text", **values)
    for config in (saved, {"model_type": "hrm_text", **values}):
        assert len(ropecore.load(config).layers) == saved["num_hidden_layers"] == 30
