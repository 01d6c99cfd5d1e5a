"""`AttentionSpec`, and how a model hands it out."""

import pickle
from contextlib import nullcontext

import pytest
import torch

import ropecore
from ropecore import AttentionSpec, ConfigError, TensorError

SHARED = {"q_weight": (8,), "k_weight": (8,)}
BY_HEAD = {"q_weight": (4, 8), "k_weight": (2, 8)}
ACROSS = {"q_weight": (32,), "k_weight": (16,)}


def step(**fields):
    return AttentionSpec(**{"head_dim": 8, "softmax_scale": 0.5, **fields})


def ones(shapes):
    return {name: torch.ones(shape) for name, shape in shapes.items()}


def test_the_norm_has_the_steps_options():
    options = {"eps": 0.0, "weight_offset": 1.0, "after_rotation": True, "only": "k"}
    shapes = {"k_bias": (8,), "k_weight": (8,)}
    spec, weights = step(norm="layer", shapes=shapes, **options), ones(shapes)
    assert spec.norm_parameters == ("k_weight", "k_bias")
    assert spec.qk_norm(**weights) == ropecore.QKNorm(kind="layer", **options, **weights)
    assert step().qk_norm() is None


@pytest.mark.parametrize(
    ("shapes", "given", "message"),
    [
        (SHARED, {"q_weight": (8,)}, "'k_weight' is missing"),
        (SHARED, SHARED | {"q_bias": (8,)}, "'q_bias' was given"),
        (SHARED, SHARED | {"q_weight": (4, 8)}, r"\[4, 8\], but this layer's is \[8\]"),
        (SHARED, SHARED | {"q_weight": ()}, "has the shape"),
        (BY_HEAD, BY_HEAD | {"q_weight": (8, 4)}, "has the shape"),
        (BY_HEAD, SHARED, "has the shape"),
        (ACROSS, {"q_weight": (16,), "k_weight": (8,)}, "cannot be split among ranks"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(shapes, given, message):
    with pytest.raises(TensorError, match=message):
        step(norm="rms", shapes=shapes, across_heads=shapes is ACROSS).qk_norm(**ones(given))


@pytest.mark.parametrize("given", [ACROSS, {"q_weight": (2, 8), "k_weight": (1, 8)}])
def test_weights_by_head_may_be_flat_or_one_ranks_share(given):
    norm = step(norm="rms", shapes=BY_HEAD).qk_norm(**ones(given))
    assert norm.q_weight.shape == given["q_weight"]


@pytest.mark.parametrize(
    "fields",
    [
        {"norm": "l2"},
        {"shapes": SHARED},
        {"norm": "rms", "only": "v"},
        {"norm": "rms", "only": "q", "shapes": SHARED},
        {"softmax_scale": float("nan")},
        {"softmax_scale": 0},
        {"v_norm_eps": -1},
        {"clip": -1},
        {"head_dim": 10**9},
    ],
)
def test_a_step_that_no_model_has_is_refused(fields):
    with pytest.raises(ConfigError):
        step(**fields)


def test_a_layer_with_no_rotary_takes_the_models_positions_and_turns_nothing():
    rope = ropecore.load({"model_type": "smollm3"}).attention(3).rotary
    q = torch.randn(5, 2, 128)
    assert torch.equal(rope(torch.arange(5) * 999, q)[0], q)


def test_the_step_rotates_as_the_layer_does_after_a_scaling_and_a_pickle():
    scaling = {"rope_type": "dynamic", "factor": 2}
    model = ropecore.load({"model_type": "qwen3_next"}, rope_scaling=scaling, fixed_length=2**16)
    again = pickle.loads(pickle.dumps(model))
    assert again.attention(3) == model.attention() == model.attention("full_attention")
    assert again.attention(3).rotary.spec == model.rotary(3).spec
    assert again.attention(0) is None


@pytest.mark.parametrize(
    ("layer", "message"), [(None, "differ"), (26, "no layer 26"), ("full", "no spec named")]
)
def test_a_layer_must_be_one_of_the_models(layer, message):
    with pytest.raises(ConfigError, match=message):
        ropecore.load({"model_type": "gemma3"}).attention(layer)


@pytest.mark.parametrize(
    ("fields", "shifts"),
    [
        ({"norm": "rms", "shapes": SHARED}, True),
        ({"norm": "rms", "after_rotation": True}, True),
        ({"norm": "layer", "after_rotation": True, "only": "q"}, True),
        ({"norm": "rms", "after_rotation": True, "shapes": SHARED}, False),
        ({"norm": "layer", "after_rotation": True}, False),
    ],
)
def test_a_shift_is_right_or_refused_after_any_norm(fields, shifts):
    own = step(spec=ropecore.get_rope(head_dim=8).spec, **fields)
    norm = own.qk_norm(**{name: torch.arange(8.0) for name in own.norm_parameters})
    old, new, x = torch.tensor([3]), torch.tensor([70]), torch.arange(8.0)[None]
    cached, expected = (own.rotary(at, x, x, norm=norm)[1] for at in (old, new))
    unaware = ropecore.Rotary(own.spec).shift_(old, new, cached.clone())
    assert torch.allclose(unaware, expected, atol=1e-4) == shifts
    with nullcontext() if shifts else pytest.raises(ropecore.RopeError, match="unrotated copy"):
        assert torch.equal(own.rotary.shift_(old, new, cached), unaware)


def test_a_models_refusal_to_shift_survives_pickles():
    model = ropecore.load({"model_type": "hunyuan_v1_dense", "head_dim": 8})
    layers = model.rotary(), pickle.loads(pickle.dumps(model)).rotary(0)
    for rope in (*layers, pickle.loads(pickle.dumps(layers[0]))):
        with pytest.raises(ropecore.RopeError, match="cannot be shifted"):
            rope.shift_(torch.arange(2), torch.arange(2), torch.ones(2, 8))
