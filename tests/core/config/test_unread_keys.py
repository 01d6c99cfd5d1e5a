"""A key that bears on the rotation is read or refused, wherever it stands."""

import ast
import copy
import re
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
    """The error's lines. Its last one must give the way out."""
    try:
        ropecore.load(config, **options)
    except ConfigError as error:
        *lines, remedy = str(error).splitlines()
        waived = ast.literal_eval(
            re.fullmatch(r"To load it as it is, pass ignore=(.*)\.", remedy)[1]
        )
        if len(lines) < 20:
            ropecore.load(config, **options | {"ignore": waived})
        return lines
    return []


def spec(config, **options):
    return ropecore.load(config, **options).specs["default"]


@pytest.mark.parametrize("place", PLACES)
def test_another_runtimes_key_is_refused_only_where_it_disagrees(place):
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
        ({"backbone": {"hidden_size": 8, "rope_theta": 100}}, "backbone.rope_theta"),
        ({"net": {"model_type": "x", "dim": 8, "rope_scaling": {"type": "yarn"}}}, "net.rope_sc"),
        ({"stacks": [{"d_model": 8, "rotary_pct": 0.5}]}, "stacks[0].rotary_pct"),
        ({"use_logn_attn": True}, "use_logn_attn"),
        ({"chunks": {"chunk_size": 8, "original_max_position_embeddings": 8}}, "chunks"),
    ],
)
def test_an_unknown_key_or_section_that_names_the_rotation_is_refused(keys, path):
    (message,) = said(TEXT | keys)
    assert message.startswith(f"config: {path}")
    assert "Did you mean" not in message


@pytest.mark.parametrize(
    "keys",
    [
        {"vision_config": {"rope_theta": 100, "rope_parameters": {"rope_type": "axial"}}},
        {"eye": {"hidden_size": 8, "patch_size": 2, "rope_theta": 100}},
        {"second_stack": {"hidden_size": 8, "rope_theta": 1e6}},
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
    assert (
        "sets the pairing to 'adjacent', but the model does not read it, and has 'half'" in message
    )
    (message,) = said({"model_type": "cohere", key: False})
    assert "sets the pairing to 'half'" in message


def test_a_flood_of_keys_gives_a_short_error_and_hides_none_behind_waived_ones():
    flood = {f"rope_key_{i}": 1 for i in range(500)}
    assert len(said(TEXT | flood)) == 20
    (message,) = said(TEXT | flood, ignore=list(flood)[:-1])
    assert "rope_key_499" in message


def test_ignore_waives_only_the_keys_and_sections_that_it_names():
    config = {"model_type": "llava", "text_config": SCALED | {"n_rot": 2, "n_rot_x": {"ntk": 2}}}
    for ignore, left in (("n_rot", 2), ("text_config.n_rot", 1), ("text_config", 0)):
        assert len(said(config, ignore=[ignore])) == left
    assert spec(config, ignore=["text_config"]) == spec(SCALED)
    for ignore in (5, [None], [""]):
        with pytest.raises(ConfigError, match="must be a list of keys"):
            ropecore.load(TEXT, ignore=ignore)


def test_a_key_in_the_argument_and_in_get_rope_is_refused_alike():
    mistyped = YARN | {"beta_fst": 4}
    (message,) = said(TEXT, rope_scaling=mistyped)
    assert "Did you mean 'beta_fast'" in message
    with pytest.raises(ConfigError, match=r"ignore=\['rope_scaling.beta_fst'\]"):
        ropecore.get_rope(head_dim=8, rope_scaling=mistyped)
    waived = ropecore.get_rope(head_dim=8, rope_scaling=mistyped, ignore=["rope_scaling.beta_fst"])
    assert waived.spec == ropecore.get_rope(head_dim=8, rope_scaling=YARN).spec


@pytest.mark.parametrize("saved", [{"rope_type": "default"}, {"rope_type": "linear", "factor": 2}])
def test_a_model_cards_scaling_beside_the_saved_block_keeps_the_base(saved):
    config = without(SCALED, "rope_theta") | {"rope_parameters": saved | {"rope_theta": 1e6}}
    assert spec(config) == spec(SCALED)


def test_two_blocks_that_would_mix_are_refused():
    (message,) = said(SCALED | {"rope_parameters": YARN | {"factor": 2, "beta_fast": 8}})
    assert "rope_parameters.factor is 2, but rope_scaling.factor is 4" in message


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
def test_a_null_that_transformers_may_read_otherwise_is_refused(config):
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


def test_a_key_stays_waived_for_the_position_hook_and_in_a_pickle():
    block = {"mrope_section": [2, 2, 2, 2], "rope_theta": 100}
    config = {"model_type": "hunyuan_vl", "head_dim": 16, "rope_theta": 50, "rope_scaling": block}
    assert "rope_theta is 50" in said(config)[0]
    model = ropecore.load(config, ignore=["rope_theta"])
    for each in (model, copy.deepcopy(model)):
        assert each.positions([1, 2]).ids[0].tolist() == [0, 1]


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
    assert "sets the base to 5, but the model does not read it, and has 100" in message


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


@pytest.mark.parametrize("key", ["max_position_embedding", "headDim", "hiden_size"])
def test_a_mistyped_size_is_not_replaced_by_its_default(key):
    with pytest.raises(ropecore.ConfigError, match=f"{key} would be ignored.*Did you mean"):
        ropecore.load({"model_type": "llama", key: 96})


def test_one_layers_head_size_is_refused_where_the_model_has_one_for_all():
    config = {"model_type": "llama", "per_layer_config": {"1": {"head_dim": 64}}}
    with pytest.raises(ropecore.ConfigError, match="sets the head size to 64"):
        ropecore.load(config)
