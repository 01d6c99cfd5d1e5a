import math
import pickle

import pytest
import torch

import ropecore
from ropecore import ConfigError, QueryScale, RopeLayout

SPEC = ropecore.get_rope(head_dim=8).spec
POSITIONS = [0, 6, 7, 8, 15, 100, 2**25 - 2, 2**25 - 1, 2**25]
FORMULAS = {
    "steps": lambda x: 1 + 0.3 * math.log(1 + math.floor(x)),
    "log": lambda x: 1 + 0.3 * math.log(max(x, 1)),
    "power": lambda x: (1 + x) ** 0.3,
}


@pytest.mark.parametrize("curve", FORMULAS)
@pytest.mark.parametrize(("length", "offset"), [(8, 0), (8, 1), (2**25, 0), (2**25, 1)])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.float64])
def test_each_curve_follows_its_formula(curve, length, offset, dtype):
    got = QueryScale(curve, length, 0.3, offset)(torch.tensor(POSITIONS, dtype=dtype))
    want = [FORMULAS[curve]((position + offset) / length) for position in POSITIONS]
    torch.testing.assert_close(got, torch.tensor(want, dtype=torch.float32))


@pytest.mark.parametrize("curve", FORMULAS)
def test_padding_below_zero_is_not_scaled(curve):
    assert QueryScale(curve, 8, 0.3)(torch.tensor([-1, -99])).tolist() == [1, 1]


@pytest.mark.parametrize(
    "arguments", [("cubic", 8, 0.1), ("log", 0, 0.1), ("log", 8, math.nan), ("log", 8, 0.1, -1)]
)
def test_a_bad_scale_is_refused(arguments):
    with pytest.raises(ConfigError):
        QueryScale(*arguments)


def test_a_layout_refuses_a_scale_for_a_type_that_it_lacks():
    with pytest.raises(TypeError, match="query_scales must map names in specs"):
        RopeLayout({"default": SPEC}, query_scales={"global": QueryScale("log", 8, 0.1)})


class Scaled:
    declares = True

    @ropecore.hookimpl
    def rope_config(self, config):
        scales = {"global": QueryScale("steps", 8, 1), None: QueryScale("steps", 8, 2)}
        specs = {"global": SPEC, "local": SPEC}
        return RopeLayout(specs, config.get("layers"), None, scales if self.declares else {})


@pytest.fixture
def plugin():
    ropecore.registry.register(plugin := Scaled(), "scaled")
    yield plugin
    ropecore.registry.unregister("scaled")


def load(**config):
    return ropecore.load({"model_type": "scaled", **config})


def test_each_layer_gets_the_scale_of_its_type(plugin):
    model = load(layers=["local", "global", None])
    assert model.query_scale([8], 0) is None and model.query_scale([8], "local") is None
    for layer, strength in ((1, 1), ("global", 1), (2, 2)):
        assert model.query_scale([8], layer).item() == pytest.approx(1 + strength * math.log(2))
    with pytest.raises(ConfigError, match="scale queries differently"):
        model.query_scale([8])
    with pytest.raises(ConfigError, match="no layer 3"):
        model.query_scale([8], 3)


def test_the_result_has_the_token_dimensions(plugin):
    shapes = [load().query_scale(torch.zeros(shape)).shape for shape in [(5,), (2, 5), (1, 2, 5)]]
    assert shapes == [(5,), (2, 5), (2, 5)]


def test_a_model_pickled_before_its_plugin_declared_a_scale_gets_it(plugin):
    plugin.declares = False
    model = load(num_hidden_layers=2)
    assert model.query_scale([8]) is None
    stored = pickle.dumps(model)
    plugin.declares = True
    assert pickle.loads(stored).query_scale([8], 1).item() == pytest.approx(1 + math.log(2))


def test_it_compiles_whole(plugin):
    model, positions = load(), torch.arange(20)
    compiled = torch.compile(lambda at: model.query_scale(at, 0), fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(positions), model.query_scale(positions))
