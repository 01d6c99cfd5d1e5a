"""Scalings that name their axes, against each method's formula in float64."""

import math
import pickle

import numpy as np
import pytest
import torch

import ropecore

WAN = {"_class_name": "WanTransformer3DModel"}
FLUX = {"_class_name": "FluxTransformer2DModel"}
KANDINSKY = {"_class_name": "Kandinsky5Transformer3DModel"}
LINEAR = {"rope_type": "linear", "factor": 2.5, "axes": [0]}
NTK = {"rope_type": "ntk", "factor": 3.0, "axes": [1, 2]}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "axes": [1, 2]}
RIFLEX = {"rope_type": "riflex", "pair": 3, "frames": 66, "axes": [0]}


def ladder(width, base):
    return base ** -(np.arange(0, width, 2) / width)


def linear(width, base):
    return ladder(width, base) / 2.5


def ntk(width, base):
    return ladder(width, base * 3.0 ** (width / (width - 2)))


def yarn(width, base):
    low, high = (width * math.log(64 / (n * math.tau)) / (2 * math.log(base)) for n in (32, 1))
    low, high = max(math.floor(low), 0), math.ceil(high)
    ramp = ((np.arange(width // 2) - low) / (high - low)).clip(0, 1)
    return ladder(width, base) * (1 - ramp + ramp / 4)


def riflex(width, base):
    return np.where(np.arange(width // 2) == 3, 0.9 * math.tau / 66, ladder(width, base))


@pytest.mark.parametrize(
    ("config", "widths", "base"),
    [
        (WAN, (44, 42, 42), 1e4),
        (FLUX, (16, 56, 56), 1e4),
        ({"_class_name": "HunyuanVideoTransformer3DModel"}, (16, 56, 56), 256.0),
    ],
)
@pytest.mark.parametrize(
    ("scaling", "formulas", "scale"),
    [
        (LINEAR, (linear, ladder, ladder), 1),
        (NTK, (ladder, ntk, ntk), 1),
        (YARN, (ladder, yarn, yarn), 1 + 0.1 * math.log(4)),
        (YARN | {"attention_factor": 1, "axes": [2]}, (ladder, ladder, yarn), 1),
        (RIFLEX, (riflex, ladder, ladder), 1),
        ({"time": RIFLEX, "space": NTK}, (riflex, ntk, ntk), 1),
    ],
)
def test_the_rotation_follows_the_formula(config, widths, base, scaling, formulas, scale):
    rng = np.random.default_rng(0)
    ids, q = rng.integers(0, 500, (3, 9)), rng.normal(size=(9, 2, 128))
    runs = [np.outer(i, f(width, base)) for i, f, width in zip(ids, formulas, widths, strict=True)]
    want = (q.view(complex) * scale * np.exp(1j * np.hstack(runs))[:, None]).view(float)
    model = pickle.loads(pickle.dumps(ropecore.load(config, rope_scaling=scaling)))
    for rope in (model.rotary(), model.attention([*model.specs][-1]).rotary):
        got, _ = rope(torch.tensor(ids), torch.tensor(q))
        np.testing.assert_allclose(got, want, atol=1e-10)


@pytest.mark.parametrize(
    ("config", "part"),
    [
        ({"_class_name": "ErnieImageTransformer2DModel"}, None),
        ({"_class_name": "LTXVideoTransformer3DModel", "num_attention_heads": 2}, None),
        ({"model_type": "vjepa2"}, None),
        ({"model_type": "kimi_k25"}, "vision"),
    ],
)
def test_a_linear_scaling_divides_one_axis_of_any_layout(config, part):
    plain = ropecore.load(config, part=part).rotary()
    scaling = LINEAR | {"axes": [1], "specs": ["default"]}
    scaled = ropecore.load(config, part=part, rope_scaling=scaling).rotary()
    generator = torch.Generator().manual_seed(0)
    ids = torch.rand(plain.spec.num_axes, 5, generator=generator, dtype=torch.float64) * 9
    q = torch.randn(5, 1, plain.head_dim, generator=generator, dtype=torch.float64)
    got, _ = scaled(ids, q)
    ids[1] /= 2.5
    torch.testing.assert_close(got, plain(ids, q)[0])


def test_only_the_named_specs_are_scaled():
    plain = ropecore.load(KANDINSKY).specs
    scaled = ropecore.load(KANDINSKY, rope_scaling=LINEAR | {"specs": ["video"]}).specs
    assert scaled["text"] == plain["text"] and scaled["video"].inv_freq[0] == 0.4


@pytest.mark.parametrize(
    ("config", "scaling", "cause"),
    [
        (WAN, {"rope_type": "linear", "factor": 2}, "Name the axes"),
        (WAN, LINEAR | {"axes": []}, "is empty"),
        (WAN, LINEAR | {"axes": None}, "axes is missing"),
        (WAN, LINEAR | {"axes": [3]}, "cannot hold 3"),
        (WAN, {"a": LINEAR, "b": RIFLEX}, "scaled once"),
        (WAN, {"a": LINEAR, "factor": 2}, "must be an object"),
        (WAN, LINEAR | {"rope_type": "dynamic"}, "an axis takes"),
        (WAN, NTK | {"rope_theta": 5e4}, "rope_theta would be ignored"),
        (WAN, RIFLEX | {"pair": 22}, "pair is 22"),
        (WAN, YARN | {"original_max_position_embeddings": None}, "trained length"),
        (WAN, YARN | {"factor": 1e308}, "out of range"),
        (WAN, LINEAR | {"factor": 1e-320}, "finite|range"),
        (WAN, {"a": YARN, "b": YARN | {"axes": [0], "factor": 2}}, "attention_factor"),
        (KANDINSKY, LINEAR, "specs must list"),
        ({"_class_name": "Ideogram4Transformer2DModel"}, NTK, "no base of its own"),
        ({"_class_name": "ErnieImageTransformer2DModel"}, RIFLEX, "not defined"),
        ({"model_type": "qwen2_vl"}, LINEAR, "axes"),
    ],
)
def test_what_has_no_meaning_is_refused(config, scaling, cause):
    with pytest.raises(ropecore.ConfigError, match=cause):
        ropecore.load(config, rope_scaling=scaling)
