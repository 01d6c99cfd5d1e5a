"""Nothing is mutable or remembered."""

import copy
import dataclasses
import math
import pickle

import pytest
import torch
from support.small_configs import TEXT, VISION, YARN

import ropecore
from ropecore import ConfigError, RopeLayout, RotarySpec, registry


@pytest.mark.parametrize("field", [field.name for field in dataclasses.fields(RotarySpec)])
def test_no_field_can_be_changed_on_a_layer_or_a_spec(field):
    rope = ropecore.get_rope(head_dim=8)
    for target in (rope, rope.spec):
        with pytest.raises(AttributeError, match="get_rope"):
            setattr(target, field, 4)
        with pytest.raises(AttributeError, match="get_rope"):
            delattr(target, field)


def test_a_spec_is_a_value_that_owns_its_numbers():
    frequencies = [1.0, 0.0, -0.5]
    spec = RotarySpec(head_dim=8, inv_freq=frequencies)
    frequencies[0] = 2.0
    assert {spec} == {RotarySpec(head_dim=8.0, inv_freq=torch.tensor([1, 0, -0.5]), axes=[0] * 3)}
    assert spec != spec.replace(offset=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rotary_dim": 2}, "inv_freq has 2 pairs"),
        ({"offset": 5}, "do not fit"),
        ({"inv_freq": [1, math.nan]}, "finite"),
        ({"inv_freq": []}, "empty"),
        ({"scale": math.inf}, "finite"),
        ({"axes": [0]}, "1 entries, but there are 2 pairs"),
        ({"second_axes": [0, -1]}, "second_axes is -1"),
        ({"axes": [0, 2], "num_axes": 2}, "num_axes is 2"),
    ],
)
def test_an_invalid_spec_cannot_be_made(change, message):
    with pytest.raises(ConfigError, match=message):
        RotarySpec(**{"head_dim": 8, "inv_freq": [1, 0.1]} | change)


def test_a_layer_survives_meta_casts_copies_and_autocast():
    with torch.device("meta"):
        rope = ropecore.load(TEXT, rope_scaling=YARN).rotary()
    rope = pickle.loads(pickle.dumps(copy.deepcopy(rope.to_empty(device="cpu").half())))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out, _ = rope(torch.tensor([100_001]), torch.eye(128)[:1])
    assert out[0, 0].item() == pytest.approx(math.cos(100_001) * (1 + 0.1 * math.log(4)), abs=1e-6)
    assert not rope.state_dict() and not list(rope.buffers())


def test_load_neither_changes_nor_keeps_its_arguments():
    config, override = copy.deepcopy(VISION), dict(YARN)
    model = ropecore.load(config, rope_scaling=override)
    assert (config, override) == (VISION, YARN)
    config["vision_config"]["spatial_merge_size"] = 1
    assert model.positions([VISION["image_token_id"]], image_grid_thw=[[1, 2, 2]]).delta == 0
    with pytest.raises(AttributeError, match="frozen"):
        model.context_length = 1
    with pytest.raises(TypeError):
        model.specs["default"] = None


def test_layers_are_reached_by_index_or_name():
    local, far = (RotarySpec(head_dim=2, inv_freq=[f]) for f in (1, 0.5))

    class Mixed:
        @ropecore.hookimpl
        def rope_config(self):
            return RopeLayout({"local": local, "far": far, "none": None}, ["local", "none", "far"])

    registry.register(Mixed(), "Mixed")
    try:
        model = ropecore.load({"model_type": "Mixed"})
    finally:
        registry.unregister("Mixed")
    assert model.layers == ("local", None, "far")
    assert [model.rotary(layer).spec for layer in (0, 2, "far")] == [local, far, far]
    assert model.rotary(1) is None and model.rotary("none") is None
    for layer, message in ((None, "rotate differently"), (3, "0 to 2"), ("locl", "mean 'local'")):
        with pytest.raises(ConfigError, match=message):
            model.rotary(layer)
