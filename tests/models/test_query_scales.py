"""Query scales beside what the models' own attention does to q."""

import copy
import math
import pickle
from unittest import mock

import pytest
import torch
import transformers
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

import ropecore

pytest.importorskip("transformers", minversion="5.27")

SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 9}
SIZES |= {"intermediate_size": 8, "num_hidden_layers": 2, "pad_token_id": 0}
SIZES |= {"bos_token_id": 1, "eos_token_id": 2}
BLOCK = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 5}
BLOCK |= {"rope_theta": 100.0, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3}
STEPPED = {"rope_parameters": BLOCK, "max_position_embeddings": 20}
LATENT = {"qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 4, "first_k_dense_replace": 2}
LLAMA4 = {"head_dim": 8, "no_rope_layers": [1, 0], "moe_layers": [], "use_qk_norm": False}
LLAMA4 |= {"floor_scale": 4, "attn_scale": 0.3, "intermediate_size_mlp": 8}


def queries(config, tokens):
    """Each layer's q for one token repeated. Attention gives 0, so only the positions differ."""
    seen = []

    def attend(module, q, k, v, *arguments, **options):
        seen.append(q[0, 0])
        return v.new_zeros(1, tokens, q.shape[1], v.shape[-1]), None

    model = transformers.AutoModel.from_config(config, attn_implementation="sdpa").eval()
    with mock.patch.dict(ALL_ATTENTION_FUNCTIONS._global_mapping, sdpa=attend), torch.no_grad():
        model(torch.full((1, tokens), 5))
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "values", "scaled"),
    [
        ("ministral3", STEPPED | {"head_dim": 8}, [0, 1]),
        ("ministral3", {"rope_parameters": BLOCK | {"llama_4_scaling_beta": 0.0}}, []),
        ("mistral4", STEPPED | LATENT, [0, 1]),
        ("llama4_text", LLAMA4, [1]),
        ("llama4_text", LLAMA4 | {"attn_temperature_tuning": False}, []),
        ("beam", {"head_dim": 8}, [1]),
        ("mistral", {}, []),
    ],
)
def test_the_scale_is_what_the_model_does_to_the_length_of_q(model_type, values, scaled):
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(SIZES | values))
    model, positions = pickle.loads(pickle.dumps(ropecore.load(config))), torch.arange(20)
    for layer, q in enumerate(queries(config, len(positions))):
        got = model.query_scale(positions, layer)
        assert (got is not None) == (layer in scaled)
        growth = torch.ones(len(positions)) if got is None else got / got[0]
        torch.testing.assert_close(growth, q.norm(dim=1) / q[0].norm())


STATED = {"llama_4_scaling": {"beta": 0.2, "original_max_position_embeddings": 100}}


@pytest.mark.parametrize(
    ("config", "layer", "position", "want"),
    [
        ({"model_type": "ministral3"}, None, 16384, 1 + 0.1 * math.log(2)),
        ({"model_type": "mistral4"}, None, 16384, 1 + 0.1 * math.log(3)),
        ({"model_type": "llama4", "text_config": {}}, 3, 8191, 1 + 0.1 * math.log(2)),
        (
            {"model_type": "llama4_text", "attn_temperature_tuning": 4},
            3,
            8191,
            1 + 0.1 * math.log(2),
        ),
        ({"model_type": "beam"}, "full_attention", 2047, 2**0.1),
        ({"model_type": "mistral"} | STATED, None, 250, 1 + 0.2 * math.log(3)),
        ({"model_type": "deepseek_v3"} | STATED, None, 250, 1 + 0.2 * math.log(3)),
        ({"model_type": "qwen", "seq_length": 2048}, None, 4095, math.log(4096, 2048)),
        ({"model_type": "qwen", "seq_length": 2048}, None, 100, 1),
        ({"model_type": "qwen", "seq_length": 2048, "use_logn_attn": False}, None, 4095, None),
        ({"model_type": "smollm3"}, 3, 10**6, None),
    ],
)
def test_defaults_and_other_spellings(config, layer, position, want):
    got = ropecore.load(config).query_scale([position], layer)
    assert got is None if want is None else got.item() == pytest.approx(want)


@pytest.mark.parametrize("wrapper", ["mistral3", "llava"])
@pytest.mark.parametrize("inner", ["ministral3", "mistral4"])
@pytest.mark.parametrize("scaling", [None, {"rope_type": "linear", "factor": 2}])
def test_wrappers_and_added_scalings_keep_the_scale(wrapper, inner, scaling):
    config = {"model_type": wrapper, "text_config": {"model_type": inner} | STEPPED}
    model = ropecore.load(config, rope_scaling=scaling, fixed_length=64)
    assert model.query_scale([10]).item() == pytest.approx(1 + 0.3 * math.log(3))
