"""Compares a loaded model, layer by layer, with transformers' own rotary and apply code."""

import copy
import json
from importlib import metadata

import pytest
import torch

import ropecore
from ropecore.testing import from_transformers, write_vectors
from ropecore_tools.kit.answers import answers
from ropecore_tools.kit.recorder import Recording
from ropecore_tools.kit.step import expect_steps
from ropecore_tools.kit.transformers_rotary import Driver
from ropecore_tools.kit.vectors import read_vectors

# Small, because transformers computes angles in float32.
POSITIONS = torch.tensor(
    [[0, 1, 7, 60, 333], [0, 4, 2, 31, 120], [0, 9, 5, 77, 251], [0, 3, 8, 45, 199]]
)
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
HEAD_SIZES = ("head_dim", "qk_rope_head_dim", "attention_head_dim", "kv_channels")


def _transformers_version():
    try:
        return tuple(int(part) for part in metadata.version("transformers").split(".")[:2])
    except metadata.PackageNotFoundError:
        return ()


needs_transformers = pytest.mark.skipif(
    _transformers_version() < (5, 27), reason="needs transformers 5.27 or later"
)


def assert_matches_transformers(config, layers=None, reference_config=None):
    """Check the layer count, which layers rotate, and the rotation of `layers`.

    By default those are the first eight and the last. `reference_config` is given to transformers
    in place of `config`, where transformers misreads that.
    """
    model = ropecore.load(config)
    reference = Driver(reference_config or config)
    if layers is None:
        count = len(reference.layers)
        assert len(model.layers) == count
        layers = sorted({*range(min(count, 8)), count - 1})
    for layer in layers:
        rope = model.rotary(layer)
        head_dim = rope.spec.head_dim if rope else reference.head_dim(layer) or 2
        positions = POSITIONS[: model.num_axes]
        x = torch.randn(positions.shape[1], head_dim, generator=torch.Generator().manual_seed(0))
        want = reference.rotate(layer, positions, x)
        assert (rope is None) == (want is None), f"only one side rotates in layer {layer}"
        if rope:
            got, _ = rope(positions if model.num_axes > 1 else positions[0], x[:, None])
            torch.testing.assert_close(
                got[:, 0], want, atol=3e-4, rtol=0, msg=lambda text, at=layer: f"layer {at}: {text}"
            )
    return model


def assert_attends_as_transformers(config, folder):
    """Check each layer's step before attention. Returns those measured, with text for no step."""
    about = {"name": "live", "architecture": config["model_type"], "config": config}
    write_vectors(folder / "live.json", Recording([about | answers(from_transformers(config), 0)]))
    steps = read_vectors(folder / "live.json").samples[0].steps
    assert any(steps.values()), "no attention could be run"
    expect_steps(ropecore.load(config), steps)
    return steps


def refusal(model):
    """Why the step of some layer is refused, or None."""
    try:
        for layer in range(len(model.layers)):
            model.attention(layer)
    except ropecore.ConfigError as error:
        return str(error)
    return None


def saved_config(model_type, **values):
    """The config.json that transformers writes for these values, with every default filled in."""
    from transformers import CONFIG_MAPPING

    config = CONFIG_MAPPING[model_type](**copy.deepcopy(values))
    return json.loads(config.to_json_string(use_diff=False))


def variants(model_type, **needs):
    """Three configs by name. `needs` are the keys without which transformers builds no model.

    "saved" is the default config, "bare" leaves every key out, and "changed" has another base,
    head size and scaling.
    """
    saved = saved_config(model_type, **needs)
    return {"saved": saved, "bare": {"model_type": model_type, **needs}, "changed": changed(saved)}


def changed(config):
    """A saved config with twice the head size, a base of its own for each block, and YaRN."""
    config = copy.deepcopy(config)
    if config.get("head_dim", 0) is None:  # transformers' YaRN cannot derive it.
        config["head_dim"] = config["hidden_size"] // config["num_attention_heads"]
    for key in (*HEAD_SIZES, "rotary_dim", "hidden_size", "n_embd", "d_model"):
        if config.get(key):
            config[key] *= 2
    block = config.get("rope_parameters") or {}
    parts = [part for part in block.values() if isinstance(part, dict)] or [block]
    for index, part in enumerate(parts):
        kept = {key: part[key] for key in ("partial_rotary_factor",) if key in part}
        if "mrope_section" in part:
            kept["mrope_section"] = [2 * size for size in part["mrope_section"]]
        part.clear()
        part.update(YARN, rope_theta=777.0 * (index + 1), **kept)
    return config
