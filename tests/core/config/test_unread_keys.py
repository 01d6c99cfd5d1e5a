"""A key that bears on the rotation is read, warned of or refused, wherever it stands."""

import copy
import json
import random
import re
import warnings
from types import SimpleNamespace

import pytest
from support.small_configs import TEXT, VISION, YARN, without

import ropecore
from ropecore import ConfigError, RopeLayout, axial_spec, hookimpl, registry

SCALED = TEXT | {"rope_scaling": YARN}
# A key, a value that agrees with SCALED, and one that does not.
SPELLINGS = [
    *((key, True, False) for key in ("is_neox_style", "rope_is_neox_style", "isNeox", "use_rope")),
    *((key, False, True) for key in ("rope_traditional", "rotary_emb_interleaved", "interleaved")),
    *(
        (key, False, True)
        for key in ("rope_interleave", "rotary_interleaved", "alibi", "use_mrope")
    ),
    *((key, 1e6, 5e5) for key in ("rope_freq_base", "rotary_base", "theta", "acme.rope.freq_base")),
    *((key, 1, 0.5) for key in ("rotary_emb_fraction", "rotary_percent", "rope_pct")),
    *((key, 128, 64) for key in ("rope_dim", "n_rot", "rotary_emb_dim", "kv_channels")),
    *((key, 4, 2) for key in ("rotary_scaling_factor", "rope_scale", "compress_pos_emb")),
    *((key, 32768, 4096) for key in ("max_trained_positions", "yarn_orig_ctx", "original_seq_len")),
    *((key, False, True) for key in ("rotate_every_two", "dynamic_scaling", "no_pos_emb")),
    *((key, 4, 2) for key in ("scale_factor", "scale_pos_emb", "linear_factor")),
    *((key, 32768, 4096) for key in ("original_max_len", "base_seq_len")),
    ("dims", 128, 64),
    ("rot_pct", 1, 0.5),
    ("pairing", "half", "adjacent"),
    ("rope_freq_scale", 0.25, 0.5),
    ("rope_ratio", 1, 50),
    ("attn_factor", 1, 0.9),
    ("rope_style", "neox", "interleaved"),
    ("position_embedding_type", "rotary", "alibi"),
    ("rope_scaling_type", "yarn", "linear"),
    ("use_scaled_rope", True, False),
]
PLACES = {
    "": lambda entry: SCALED | entry,
    "attn_config.": lambda entry: SCALED | {"attn_config": entry},
    "blocks[1].attention.": lambda entry: SCALED | {"blocks": [{}, {"attention": entry}]},
    "rope_scaling.": lambda entry: SCALED | {"rope_scaling": YARN | entry},
    "text_config.": lambda entry: {"model_type": "llava", "text_config": SCALED | entry},
}


def said(config, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ropecore.load(config, **options)
    return [str(warning.message) for warning in caught]


def spec(config, **options):
    return ropecore.load(config, **options).specs["default"]


@pytest.mark.parametrize("place", PLACES)
def test_another_runtimes_key_warns_only_where_it_disagrees(place):
    for key, agrees, disagrees in SPELLINGS:
        assert said(PLACES[place]({key: agrees})) == [] == said(PLACES[place]({key: None}))
        (message,) = said(PLACES[place]({key: disagrees}))
        assert message.startswith(f"config: {place}{key} "), message


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({"sparse_attention_config": {"rope_page_pairs": 2}}, "sparse_attention_config.rope_page"),
        ({"rotary_emb_scale_base": 512}, "rotary_emb_scale_base"),
        ({"rope": {"theta": 5}}, "rope"),
        ({"yarn": {"factor": 4, "alpha": 1, "beta": 32}}, "yarn"),
        ({"attn_config": {"rope_scaling": {"type": "linear"}}}, "attn_config.rope_scaling.type"),
        ({"attention": {"dim": 64, "use_qk_rope": False}}, "attention.use_qk_rope"),
        ({"rope_scaling": YARN | {"scale": 2}}, "rope_scaling.scale"),
        ({"rope_local_base_freq": 1e4}, "rope_local_base_freq"),
        ({"use_logn_attn": True}, "use_logn_attn"),
        ({"chunks": {"chunk_size": 8, "original_max_position_embeddings": 8}}, "chunks"),
    ],
)
def test_an_unknown_key_or_section_that_names_the_rotation_warns(keys, path):
    (message,) = said(TEXT | keys)
    assert message.startswith(f"config: {path}")
    assert "Did you mean" not in message and "If it is meant" not in message


@pytest.mark.parametrize(
    "keys",
    [
        {"vision_config": {"rope_theta": 100, "rope_parameters": {"rope_type": "axial"}}},
        {"second_stack": {"hidden_size": 8, "rope_theta": 100}},
        {"vision_rope_theta": 100, "properties": 3, "routed_scaling_factor": 2.5, "alpha": 16},
        {"scale_factor": 4, "vision_config": {"patch_size": 14}},
        {"is_llama": False, "use_cache": True, "is_decoder": True, "use_logn_attn": False},
        {"label2id": {"skipping rope": 3}},
        {"use_xpos": False, "apply_rope_fusion": True, "max_trained_positions": 2048},
    ],
)
def test_other_parts_and_look_alikes_are_silent(keys):
    assert said(TEXT | keys) == []


@pytest.mark.parametrize("key", ["is_gptj", "gptj_style", "use_gpt_j_style"])
def test_a_flag_that_is_named_after_a_model_states_its_pairing(key):
    assert said(TEXT | {key: False}) == [] == said({"model_type": "cohere", key: True})
    (message,) = said(TEXT | {key: True})
    assert "sets the pairing to 'adjacent', but 'half' would be used" in message
    (message,) = said({"model_type": "cohere", key: False})
    assert "sets the pairing to 'half'" in message


def test_a_flood_of_keys_gives_few_warnings():
    assert len(said(TEXT | {f"rope_key_{i}": 1 for i in range(5000)})) == 21


def follow(config, message):
    """The config after the edit that a warning asks for."""
    edited = copy.deepcopy(config)

    def holder(path):
        *sections, key = path.split(".")
        section = edited
        for name in sections:
            section = section.setdefault(name, {})
        return section, key

    section, key = holder(message.split()[1])
    if found := re.search(r"remove it and set (\S+) to (\S+)\.$", message):
        del section[key]
        path, value = found[1], json.loads(found[2])
    elif found := re.search(r"Move it to (\S+)\.$", message):
        path, value = found[1], section.pop(key)
    else:
        found = re.search(r"Set (\S+) to (\S+?)(,| too)", message)
        path, value = found[1], json.loads(found[2].replace("'", '"'))
    section, key = holder(path)
    section[key] = value
    return edited


def after_every_remedy(config):
    for _ in range(9):
        if messages := said(config):
            config = follow(config, messages[0])
    return spec(config)


def test_the_remedy_for_attn_factor_keeps_the_scale_that_was_meant():
    config = TEXT | {"rope_scaling": YARN | {"attn_factor": 0.8782488562869419}}
    assert after_every_remedy(config).scale == pytest.approx(1, abs=1e-9)


def test_once_the_scale_is_written_attn_factor_is_not_applied_to_it_again():
    (message,) = said(TEXT | {"rope_scaling": YARN | {"attn_factor": 0.878, "attention_factor": 1}})
    assert message.endswith("would be used. Remove it.")


def test_the_remedy_for_two_blocks_keeps_the_base():
    saved = without(TEXT, "rope_theta") | {"rope_scaling": YARN}
    saved["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6}
    assert after_every_remedy(saved) == spec(SCALED)


def test_the_remedy_for_a_block_beside_the_text_keeps_the_sections():
    config = {"model_type": "qwen2_5_vl", "text_config": VISION, "rope_scaling": YARN}
    assert after_every_remedy(config) == spec(VISION, rope_scaling=YARN)


def test_a_remedy_gives_the_stated_value_wherever_the_model_keeps_it():
    rng = random.Random(0)
    for _ in range(20):
        base, trained = rng.randrange(100, 10**6), rng.randrange(64, 8192)
        block = YARN | {"rope_theta": 5e3}
        phi = {"model_type": "phi", "head_dim": 64}
        phi |= rng.choice([{"rope_parameters": block}, {"rope_theta": 5e3, "rope_scaling": YARN}])
        got = after_every_remedy(phi | {"rotary_base": base, "yarn_orig_ctx": trained, "n_rot": 16})
        assert (got.scaling.base, got.scaling.trained_length, got.rotary_dim) == (base, trained, 16)


def test_no_remedy_names_a_key_that_the_model_would_ignore():
    (message,) = said({"model_type": "llama", "rotary_percent": 0.5})
    assert message.endswith("but 128 would be used.")


@pytest.mark.parametrize("old", ["mrope", "default"])
def test_an_old_type_yields_to_a_scaling_under_the_new_key(old):
    block = VISION["rope_scaling"] | without(YARN, "type") | {"type": old, "rope_type": "yarn"}
    assert spec(VISION | {"rope_scaling": block}) == spec(VISION, rope_scaling=YARN)


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "phi", "partial_rotary_factor": None},
        {"model_type": "gpt_neox", "rotary_pct": None},
        {"model_type": "gptj", "rotary_dim": None},
        {"model_type": "mixtral", "rope_parameters": {"rope_theta": None}},
        {"model_type": "gemma3_text", "rope_parameters": {}},
    ],
)
def test_a_null_that_transformers_may_read_otherwise_warns(config):
    (message,) = said(config)
    assert re.search("is (null|empty), so .*default", message)


@pytest.mark.parametrize(
    "keys",
    [
        {"rope_parameters": {}},
        {"rope_parameters": None},
        {"rope_scaling": {}},
        {"rope_scaling": None},
        {"rope_scaling": YARN | {"truncate": None, "beta_fast": None}},
    ],
)
def test_empty_blocks_and_nulls_in_them_mean_what_they_do_in_transformers(keys):
    from transformers import GptOssConfig
    from transformers.models.gpt_oss.modeling_gpt_oss import GptOssRotaryEmbedding

    theirs = GptOssRotaryEmbedding(GptOssConfig.from_dict(copy.deepcopy(keys)))
    (ours,) = set(ropecore.load({"model_type": "gpt_oss"} | keys).specs.values())
    assert ours.inv_freq == pytest.approx(theirs.inv_freq.tolist(), rel=1e-5)
    assert ours.scale == pytest.approx(theirs.attention_scaling)


def test_a_position_hook_does_not_repeat_the_warnings_of_load():
    block = {"mrope_section": [2, 2, 2, 2], "rope_theta": 100}
    config = {"model_type": "hunyuan_vl", "head_dim": 16, "rope_theta": 50, "rope_scaling": block}
    with pytest.raises(ConfigError, match="rope_theta is 50"):
        model = ropecore.load(config)
    assert model.positions([1, 2]).ids[0].tolist() == [0, 1]


@pytest.fixture
def tower():
    @hookimpl
    def rope_config(config):
        vision = config.section("vision_config").with_defaults(num_heads=4)
        vision.ignore("rope_table_size", "learned")
        size = 64 // vision.integer("num_heads")
        return RopeLayout.uniform(axial_spec(size, [size // 2] * 2, 100, pairing="half"))

    @hookimpl
    def axial_input_positions(config):
        raise NotImplementedError

    hooks = SimpleNamespace(rope_config=rope_config, axial_input_positions=axial_input_positions)
    registry.register(hooks, "qwen2.vision")
    yield
    registry.unregister("qwen2.vision")


def test_for_a_part_the_language_model_is_exempt_and_need_not_load(tower):
    broken = {"rope_scaling": "yarn", "num_hidden_layers": -1, "is_neox_style": False}
    harmless = {"rope_theta": 100, "rope_table_size": 9, "learned": {"rope_mixed": True}}
    for config in (TEXT | broken, TEXT | {"text_config": broken, "vision_config": harmless}):
        model = ropecore.load(config, part="vision")
        assert (model.layers, model.context_length) == (None, None)


@pytest.mark.parametrize(
    "keys",
    [
        {"vision_config": {"rope_theta": 5}},
        {"vision_config": {"rope_parameters": {"rope_type": "axial", "rope_theta": 5}}},
        {"vision_rope_theta": 5},
    ],
)
def test_for_a_part_its_own_keys_are_watched(tower, keys):
    (message,) = said(TEXT | keys, part="vision")
    assert "sets the base to 5, but 100 would be used" in message


def test_a_parts_default_does_not_stand_in_for_a_size_under_another_key(tower):
    with pytest.raises(ropecore.ConfigError, match=r"states its sizes as vision_config\.n_heads"):
        ropecore.load(TEXT | {"vision_config": {"n_heads": 2}}, part="vision")


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("visoin", "has no part 'visoin'. Load it with part='vision' or no part"),
        ("", "has no part ''"),
        (1, "part is 1; it must be a name"),
    ],
)
def test_an_unknown_part_is_refused_with_the_parts_that_exist(tower, part, message):
    with pytest.raises(ropecore.ConfigError, match=message):
        ropecore.load(TEXT, part=part)
