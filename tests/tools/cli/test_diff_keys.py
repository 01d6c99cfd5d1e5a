"""`diff` names the config keys behind each difference."""

import sys

import pytest
from support.small_configs import TEXT, VISION, YARN, without

SCALED = TEXT | {"rope_scaling": YARN}
NEW = without(TEXT, "rope_theta") | {"rope_parameters": YARN | {"rope_theta": 1e6}}
QUERIES = {"model_type": "ministral3", "rope_parameters": YARN | {"llama_4_scaling_beta": 0.1}}
GEMMA = {"model_type": "gemma3_text", "num_hidden_layers": 6}
LTX = {"_class_name": "LTX2VideoTransformer3DModel"}
WIDE = {"model_type": "mistral", "hidden_size": 64, "num_attention_heads": 4}
LATENT = {"model_type": "deepseek_v3"}
BASES = {"model_type": "granite_swa", "num_hidden_layers": 2, "layer_rope_theta": [50, 60]}
NOPE = {"model_type": "smollm3", "num_hidden_layers": 2}
TUNING, LONGEST = "attn_temperature_tuning", "max_position_embeddings"
TUNED = {"model_type": "llama4_text", "num_hidden_layers": 4}
LONGROPE = {"model_type": "phi3", "head_dim": 2, LONGEST: 32768}
LONGROPE["rope_scaling"] = {"type": "longrope", "short_factor": [1], "long_factor": [8]}


def block(config, name="rope_scaling", **changes):
    return config | {name: config[name] | changes}


@pytest.mark.parametrize(
    ("a", "b", "keys"),
    [
        (TEXT, without(TEXT, "rope_theta"), {"inv_freq": ["rope_theta"]}),
        (block(SCALED, truncate=False), SCALED, {"inv_freq": ["rope_scaling.truncate"]}),
        (
            block(SCALED, beta_fast=32, beta_slow=4),
            block(NEW, "rope_parameters", attention_factor=1),
            {"inv_freq": ["rope_scaling.beta_slow"], "scale": ["rope_parameters.attention_factor"]},
        ),
        (GEMMA, GEMMA | {"rope_local_base_freq": 5}, {"inv_freq": ["rope_local_base_freq"]}),
        (LTX, LTX | {"rope_type": "split"}, {"pairing": ["rope_type"], "blocks": ["rope_type"]}),
        (
            WIDE | {"head_dim": 8},
            WIDE,
            {n: ["head_dim"] for n in ("head_dim", "rotary_dim", "softmax_scale")},
        ),
        (LATENT, LATENT | {"rope_interleave": False}, {"pairing": ["rope_interleave"]}),
        (BASES, BASES | {"layer_rope_theta": [50, 70]}, {"inv_freq": ["layer_rope_theta"]}),
        (NOPE, NOPE | {"no_rope_layers": [1, 0]}, {"rotates": ["no_rope_layers"]}),
        (
            VISION,
            block(VISION, mrope_section=[32, 16, 16]),
            {"axes": ["rope_scaling.mrope_section"]},
        ),
        (
            QUERIES,
            block(QUERIES, "rope_parameters", llama_4_scaling_beta=0),
            {"query scale": ["rope_parameters.llama_4_scaling_beta"]},
        ),
        (TUNED, TUNED | {TUNING: False}, {"query scale": [TUNING]}),
        (LONGROPE, LONGROPE | {LONGEST: 8192}, {"scale": [LONGEST]}),
        ({"model_type": "llama"}, {"model_type": "ernie4_5", "rope_theta": 1e4}, None),
    ],
)
def test_each_difference_has_its_own_keys(cli, a, b, keys):
    result = cli("diff", a, b, "--json")
    found = {each["what"]: each["keys"] for each in result.json["differences"]}
    assert (result.status, found) == (1, keys or {"pairing": ["model_type"]})
    assert all(key in cli("diff", a, b).out for each in found.values() for key in each)


def test_each_layer_type_is_given_its_own_base(cli):
    swapped = GEMMA | {"rope_theta": 1e4, "rope_local_base_freq": 1e6}
    found = cli("diff", GEMMA, swapped, "--json").json["differences"]
    assert [each["keys"] for each in found] == [["rope_local_base_freq"], ["rope_theta"]]


def test_a_layer_types_base_is_compared_with_a_whole_models(cli):
    rows = cli(
        "diff", {"model_type": "gemma2", "rope_theta": 500}, GEMMA | {"rope_theta": 700}
    ).rows
    assert any(row.startswith("rope_theta 500 700") for row in rows)


def test_a_context_that_grew_with_no_scaling_is_noted(cli):
    longer = {"max_position_embeddings": 131072}
    result = cli("diff", TEXT, TEXT | longer)
    assert result.status == 0
    assert (
        "max_position_embeddings 32768 131072 B's context grew with no scaling" in result.rows[-1]
    )
    assert "grew" not in cli("diff", TEXT, SCALED | longer).out
    assert "grew" not in cli("diff", SCALED, SCALED | longer).out
    linear = TEXT | {"rope_scaling": {"type": "linear", "factor": 2}}
    assert "grew" in cli("diff", linear, linear | longer).out


def test_the_work_is_linear_in_the_number_of_specs(cli):
    def lines_run(layers):
        sizes = {"model_type": "granite_swa", "head_dim": 4, "num_hidden_layers": layers}
        a, b = (sizes | {"layer_rope_theta": list(range(n, n + layers))} for n in (10, 11))
        count = 0

        def trace(frame, event, argument):
            nonlocal count
            count += 1
            return trace if "ropecore" in frame.f_code.co_filename else None

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            assert len(cli("diff", a, b, "--json").json["differences"]) == layers
        finally:
            sys.settrace(before)
        return count

    lines_run(2)  # It imports the plugin.
    assert lines_run(120) < 4.2 * lines_run(30)
