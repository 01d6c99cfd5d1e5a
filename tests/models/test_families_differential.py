"""The families with rules of their own, against transformers' own model code."""

import re

import pytest
import torch
from support.differential import needs_transformers, saved_config
from support.families_cases import COMPOSITES, MODEL_TYPES, RULES, bare, changed, small

import ropecore
from ropecore_tools.kit.rotation_checks import probe
from ropecore_tools.kit.transformers_model import modeling_module, parsed_config
from ropecore_tools.kit.transformers_rotary import Driver

pytestmark = [needs_transformers, pytest.mark.slow]

# Within the trained length of the small configs, and past it and their maximum.
NEAR, FAR = [0, 1, 2, 30, 63], [0, 1, 64, 190, 300]
DRIVEN = [name for name in MODEL_TYPES if name != "roformer"]


def assert_rotates(model, driver, positions):
    # LongCat counts attentions, and has two in each of the modules that the driver counts.
    each = 2 if driver.config.model_type == "longcat_flash" else 1
    assert len(model.layers) == each * len(driver.layers)
    assert ("indexer" in model.specs) == driver.has_indexer
    assert any(model.layers)
    for layer in [*range(len(driver.layers)), *["indexer"] * driver.has_indexer]:
        rope = model.rotary(layer if layer == "indexer" else each * layer)
        head = probe(len(positions), rope.head_dim if rope else driver.head_dim(layer) or 2)
        want = driver.rotate(layer, torch.tensor([positions]), head)
        assert (rope is None) == (want is None), f"only one side rotates in layer {layer}"
        if rope is not None:
            got = rope(torch.tensor(positions), head)[0]
            # transformers' float32 angles are off by about 1e-7 of their size.
            assert (got - want).abs().max() < 1e-5 + 4e-7 * max(positions), f"layer {layer}"
            factor = pytest.approx(driver.softmax_factor(layer))
            assert rope.spec.softmax_factor == factor, f"layer {layer}"


def compare(config, *position_lists):
    """Compare every layer and any indexer, as written and as transformers saves the config."""
    driver = Driver(config)
    model, again = ropecore.load(config), ropecore.load(saved_config(**config))
    assert (again.specs, again.layers) == (model.specs, model.layers)
    for positions in position_lists:
        assert_rotates(model, driver, positions)
    return model, driver.config


@pytest.mark.parametrize("model_type", DRIVEN)
def test_defaults_left_out_and_written(model_type):
    model, parsed = compare(bare(model_type), [0, 1, 7, 333, 1500])
    assert model.context_length == parsed.max_position_embeddings


@pytest.mark.parametrize("model_type", DRIVEN)
def test_another_base_head_size_and_scaling(model_type):
    compare(changed(model_type), NEAR, FAR)


@pytest.mark.parametrize("config", [bare("roformer"), changed("roformer")])
def test_roformer_which_takes_no_position_ids(config):
    parsed = parsed_config(config)
    code, _ = modeling_module(parsed)
    size, model = parsed.hidden_size // parsed.num_attention_heads, ropecore.load(config)
    table = code.RoFormerSinusoidalPositionalEmbedding(max(FAR) + 1, size).create_weight()
    head = probe(len(FAR), size)
    want, _ = code.RoFormerSelfAttention.apply_rotary_position_embeddings(table[FAR], head, head)
    torch.testing.assert_close(model.rotary()(torch.tensor(FAR), head)[0], want)
    assert len(model.layers) == parsed.num_hidden_layers
    assert model.context_length == parsed.max_position_embeddings


@pytest.mark.parametrize("rule", RULES)
def test_keys_of_one_family(rule):
    compare(RULES[rule], NEAR, FAR)


@pytest.mark.parametrize(("composite", "inner"), COMPOSITES.items())
def test_composite_types(composite, inner):
    config = {"model_type": composite, "text_config": changed(inner)}
    config["audio_config"] = {"out_hidden_size": 64}  # Muse Spark checks that the widths agree.
    want = ropecore.load(changed(inner))
    for model in (ropecore.load(config), ropecore.load(saved_config(**config))):
        assert (model.specs, model.layers) == (want.specs, want.layers)
    assert ropecore.load({"model_type": composite}).specs == ropecore.load(bare(inner)).specs


def test_t5gemma2_has_its_decoders_layers_and_its_encoders_specs():
    encoder = small("t5gemma2_text", rope_theta=900.0)
    config = {
        "model_type": "t5gemma2",
        "encoder": {"text_config": encoder},
        "decoder": changed("t5gemma2_decoder"),
    }
    decoder = ropecore.load(config["decoder"])
    named = {f"encoder.{name}": spec for name, spec in ropecore.load(encoder).specs.items()}
    for model in (ropecore.load(config), ropecore.load(saved_config(**config))):
        assert (model.specs, model.layers) == ({**decoder.specs, **named}, decoder.layers)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_architecture_names(model_type):
    config = changed(model_type)
    want = ropecore.load(config)
    module, _ = modeling_module(parsed_config(config))
    names = [n for n in module.__all__ if not re.search("PreTrained|Vision|Audio|Adapter|Layer", n)]
    assert names
    for name in names:
        assert ropecore.load(config, architecture=name).specs.items() >= want.specs.items(), name
