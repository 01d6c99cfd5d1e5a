"""The families with rules of their own, against transformers' own model code."""

import json
import re
from pathlib import Path

import pytest
import torch
from support.differential import needs_transformers, saved_config
from support.families_cases import COMPOSITES, MODEL_TYPES, RULES, bare, changed, small

import ropecore

pytestmark = needs_transformers

# Within the trained length of the small configs, and past it and their maximum.
NEAR, FAR = [0, 1, 2, 30, 63], [0, 1, 64, 190, 300]
PUBLISHED = Path(__file__).parents[3] / "shared" / "cases" / "configs"


def assert_rotates(model, found, positions):
    assert len(model.layers) == len(found.keys() - {"indexer"})
    assert ("indexer" in model.specs) == ("indexer" in found)
    for layer, want in found.items():
        rope = model.rotary(layer)
        assert (rope is None) == (want is None), f"only one side rotates in layer {layer}"
        if rope is None:
            continue
        head = torch.linspace(-1, 1, rope.spec.head_dim).expand(len(positions), 1, -1)
        got = rope(torch.tensor(positions), head)[0][:, 0]
        assert got.shape == want.out.shape, f"layer {layer}"
        # transformers' float32 angles are off by about 1e-7 of their size.
        assert (got - want.out).abs().max() < 1e-5 + 4e-7 * max(positions), f"layer {layer}"
        assert rope.spec.softmax_factor == pytest.approx(want.softmax_factor), f"layer {layer}"


def compare(config, *position_lists, reference_config=None):
    """Compare every layer and any indexer, as written and as transformers saves the config."""
    from support.forward_probe import Probe

    reference_config = reference_config or config
    probe = Probe(reference_config)
    model, again = ropecore.load(config), ropecore.load(saved_config(**reference_config))
    assert (again.specs, again.layers) == (model.specs, model.layers)
    for positions in position_lists:
        found = probe.rotations(positions)
        assert any(found.values())
        assert_rotates(model, found, positions)
    return model, probe.config


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_defaults_left_out_and_written(model_type):
    model, parsed = compare(bare(model_type), [0, 1, 7, 333, 1500])
    assert model.context_length == parsed.max_position_embeddings


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_another_base_head_size_and_scaling(model_type):
    compare(changed(model_type), NEAR, FAR)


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
    from support.forward_probe import modeling_module

    config = changed(model_type)
    want = ropecore.load(config)
    module = modeling_module(model_type)
    names = [n for n in module.__all__ if not re.search("PreTrained|Vision|Audio|Adapter|Layer", n)]
    assert names
    for name in names:
        assert ropecore.load(config, architecture=name).specs.items() >= want.specs.items(), name


@pytest.mark.parametrize(
    ("name", "same_code_as"),
    [
        ("kimi-k2-instruct", "deepseek_v3"),
        ("phi-3-vision-su", "phi3"),
        ("phi-4-multimodal-1layer", "phi3"),
        ("deepseek-v3.2", "deepseek_v32"),  # For its indexer, as for the next two.
        ("deepseek-v4-flash", "deepseek_v4"),
        ("glm-5.1", "glm_moe_dsa"),
    ],
)
def test_published_configs(name, same_code_as):
    if not (path := PUBLISHED / f"{name}.json").exists():
        pytest.skip("The published configs are not beside the repository.")
    config = json.loads(path.read_text())
    compare(config, [0, 1, 7, 333, 5000], reference_config=config | {"model_type": same_code_as})
