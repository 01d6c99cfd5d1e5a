from dataclasses import replace

import pytest

import ropecore

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}


def load(model_type, **values):
    return ropecore.load({"model_type": model_type, **values})


def test_the_section_names_the_language_model():
    assert load("llava", text_config={}).rotary().spec.pairing == "half"
    assert load("llava", text_config={"model_type": "cohere"}).rotary().spec.pairing == "adjacent"


def test_an_unknown_language_model_is_no_guess():
    with pytest.raises(ropecore.UnknownArchitectureError, match="'novel'"):
        load("llava", text_config={"model_type": "novel"})


def test_a_flat_config_keeps_its_keys():
    model = load("llava", hidden_size=2560, num_attention_heads=40, rope_theta=5e5)
    spec = model.rotary().spec
    assert (spec.head_dim, spec.scaling.base) == (64, 5e5)


@pytest.mark.parametrize("model_type", ["llava", "musicflamingo"])
@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_a_scaling_beside_the_section_is_refused(model_type, key):
    with pytest.raises(ropecore.ConfigError, match="reads its rope keys from text_config"):
        load(model_type, text_config={}, **{key: YARN})


def test_the_argument_reaches_the_language_model():
    assert ropecore.load({"model_type": "colpali"}, rope_scaling=YARN).context_length == 8192


def test_other_stacks_have_specs_of_their_own():
    model = load("t5gemma", encoder={"head_dim": 32}, decoder={"head_dim": 64})
    assert (model.rotary("encoder").head_dim, model.rotary().head_dim) == (32, 64)
    assert {name: spec.head_dim for name, spec in load("blt").specs.items()} == {
        "default": 128,
        "encoder": 64,
        "decoder": 64,
        "patcher": 64,
    }


def test_a_wrapper_keeps_every_field_of_its_language_models_layout(load_with):
    scale = ropecore.QueryScale("steps", 16, 0.1)

    def finish(config, layout):
        return replace(layout, context_length=77, query_scales={"default": scale})

    inner = ropecore.TextModel(head_dim=8, layers=2, finish=finish)
    ropecore.registry.register(inner, "inner")
    wrapped = load_with(ropecore.Wrapper(language_model="inner"), text_config={})
    assert wrapped._layout == load("inner")._layout
    assert wrapped._layout.query_scales == {"default": scale}
