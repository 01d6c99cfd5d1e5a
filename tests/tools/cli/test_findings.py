"""`inspect` on configs that are broken as people break them."""

import pytest
from support.small_configs import TEXT, VISION, YARN, without

ORIGINAL = "original_max_position_embeddings"
LONG = TEXT | {"max_position_embeddings": 131072}
LISTS = {"type": "longrope", "short_factor": [1, 1.1], "long_factor": [1, 8]}
PHI = {"model_type": "phi3", "head_dim": 4, "rope_theta": 1e4, "max_position_embeddings": 32768}
PHI |= {ORIGINAL: 4096, "rope_scaling": LISTS}
LLAMA3 = {"type": "llama3", "factor": 8, ORIGINAL: 8192}
LLAMA3 |= {"low_freq_factor": 1, "high_freq_factor": 4}
GEMMA = {"model_type": "gemma3_text", "rope_theta": 1e6}

# Each config, the one key that is named, and an edit that follows the advice.
BROKEN = {
    "base lost": (without(TEXT, "rope_theta"), "rope_theta", {"rope_theta": 1e6}),
    "base lost, of another name": (
        {"model_type": "gpt_neox"},
        "rotary_emb_base",
        {"rotary_emb_base": 1e4},
    ),
    "second base lost": (GEMMA, "rope_local_base_freq", {"rope_local_base_freq": 1e4}),
    "nested base lost": (
        {"model_type": "llava", "text_config": without(TEXT, "rope_theta")},
        "text_config.rope_theta",
        {"text_config": TEXT},
    ),
    "no trained length": (
        LONG | {"rope_scaling": without(YARN, ORIGINAL)},
        f"rope_scaling.{ORIGINAL}",
        {"rope_scaling": YARN},
    ),
    "factor too small": (
        LONG | {"rope_scaling": YARN | {"factor": 2}},
        "rope_scaling.factor",
        {"rope_scaling": YARN},
    ),
    "llama3 stretched too far": (
        LONG | {"rope_scaling": LLAMA3 | {"factor": 4}},
        "rope_scaling.factor",
        {"rope_scaling": LLAMA3},
    ),
    "trained length assumed": (without(PHI, ORIGINAL), f"rope_scaling.{ORIGINAL}", PHI),
    "longrope's ratio lost": (
        PHI | {"max_position_embeddings": 4096},
        "max_position_embeddings",
        PHI,
    ),
    "factor of one": (
        TEXT | {"rope_scaling": YARN | {"factor": 1}},
        "rope_scaling.factor",
        {"rope_scaling": YARN},
    ),
    "lengths swapped": (
        TEXT | {"rope_scaling": YARN | {ORIGINAL: 131072}},
        f"rope_scaling.{ORIGINAL}",
        LONG | {"rope_scaling": YARN},
    ),
    "lists swapped": (
        PHI | {"rope_scaling": LISTS | {"short_factor": [1, 8], "long_factor": [1, 1.1]}},
        "rope_scaling.short_factor",
        PHI,
    ),
    "scaling lost": (PHI | {"head_dim": 128, "rope_scaling": None}, ORIGINAL, PHI),
    "scale of the old factor": (
        TEXT | {"rope_scaling": YARN | {"factor": 8, "attention_factor": 1.1386294361}},
        "rope_scaling.attention_factor",
        {"rope_scaling": YARN | {"factor": 8, "attention_factor": 1.207944154}},
    ),
    "longer than any wavelength": (
        LONG | {"rope_theta": 1e4},
        "max_position_embeddings",
        {"rope_theta": 1e6},
    ),
}


def findings(cli, config, *flags):
    result = cli("inspect", config, "--json", *flags)
    assert (result.status, result.err) == (0, "")
    return result.json["findings"]


@pytest.mark.parametrize("name", BROKEN)
def test_a_finding_names_the_key_and_goes_once_that_is_mended(cli, name):
    config, key, edit = BROKEN[name]
    assert [finding["key"] for finding in findings(cli, config)] == [key]
    assert findings(cli, config | edit) == []


@pytest.mark.parametrize(
    "config",
    [
        VISION,
        TEXT | {"rope_scaling": YARN},
        {"model_type": "gptj"},
        PHI | {"max_position_embeddings": 4096, "rope_scaling": LISTS | {"short_factor": [1, 8]}},
        {"model_type": "falcon", "alibi": True},
        {"model_type": "deepseek_v4", "rope_theta": 1e4, "compress_rope_theta": 5e4},
    ],
)
def test_sound_configs_and_bases_that_the_code_fixes_have_none(cli, config):
    assert findings(cli, config) == []


def test_the_text_ends_with_them(cli):
    assert "findings" not in cli("inspect", TEXT).out
    ending = cli("inspect", without(TEXT, "rope_theta")).out.partition("\nfindings\n")[2]
    assert ending.startswith("  rope_theta is not given, so the family's default, 10000,")


def test_transformers_loses_the_base_beside_a_second_block(cli):
    saved = without(TEXT, "rope_theta") | {"rope_parameters": {"rope_theta": 1e6}}
    (finding,) = findings(cli, saved | {"rope_scaling": YARN}, "--transformers")
    assert finding["key"] == "rope_parameters.rope_theta"
    assert "is 1000000, but transformers" in finding["message"]
    assert "uses 10000." in finding["message"]
    merged = {"rope_theta": 1e6, "rope_type": "yarn"} | YARN
    assert findings(cli, saved | {"rope_parameters": merged}, "--transformers") == []


def test_transformers_is_run_and_not_only_its_config(cli):
    """Its Nomic BERT keeps this key, and never reads it."""
    config = {"model_type": "nomic_bert", "rope_theta": 1e3, "num_hidden_layers": 1}
    (finding,) = findings(cli, config | {"rotary_emb_interleaved": True}, "--transformers")
    assert "pairing is half, and not adjacent" in finding["message"]


def test_a_model_that_transformers_lacks_is_not_passed_in_silence(cli):
    (finding,) = findings(cli, without(TEXT, "model_type"), "--transformers")
    assert "nothing was compared" in finding["message"]


def test_a_part_that_cannot_be_run_is_not_passed_in_silence(cli):
    (finding,) = findings(cli, VISION, "--part", "vision", "--transformers")
    assert "only the keys were compared" in finding["message"]


def test_transformers_is_not_blamed_for_the_type_that_a_second_block_replaced(cli):
    saved = without(TEXT, "rope_theta") | {"rope_parameters": {"rope_type": "default"}}
    saved["rope_parameters"]["rope_theta"] = 1e6
    result = cli("inspect", saved | {"rope_scaling": YARN}, "--json", "--transformers")
    blamed = [
        each["key"] for each in result.json["findings"] if "transformers 5" in each["message"]
    ]
    assert blamed == ["rope_parameters.rope_theta"]


def test_a_scaling_that_transformers_lacks_is_a_finding(cli):
    config = TEXT | {"rope_scaling": {"type": "ntk", "factor": 2}}
    assert [each["key"] for each in findings(cli, config, "--transformers")] == [
        "rope_scaling.type"
    ]


def test_a_tower_that_was_published_without_its_base_has_none(cli):
    assert findings(cli, VISION, "--part", "vision") == []


def test_saving_is_not_advised_for_a_config_that_transformers_rejects(cli):
    (finding,) = findings(cli, TEXT | {"vocab_size": "many"}, "--transformers")
    assert "vocab_size" in finding["message"] and "Save" not in finding["message"]
