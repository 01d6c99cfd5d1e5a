"""One name may serve models with one axis and with several, as a draft head's does."""

import pickle

import numpy as np
import pytest

import ropecore


class DraftHead:
    @ropecore.hookimpl
    def rope_config(self, config):
        axes = ropecore.chunked_axes if "rope_scaling" in config else None
        return ropecore.RopeLayout.uniform(ropecore.rotary_spec(config, head_dim=8, axes=axes))

    @ropecore.hookimpl
    def mrope_input_positions(self, config, prompt):
        return ropecore.PositionBuilder(prompt).build()


class HalfSteps(DraftHead):
    @ropecore.hookimpl
    def mrope_input_positions(self, config, prompt):
        return ropecore.Positions(np.arange(len(prompt))[None] / 2, len(prompt) / 2)


@pytest.fixture(autouse=True)
def _registered():
    ropecore.registry.register(DraftHead(), "draft")
    ropecore.registry.register(HalfSteps(), "half_steps")
    yield
    ropecore.registry.unregister("draft", "half_steps")


@pytest.mark.parametrize(
    ("config", "axes"), [({}, 1), ({"rope_scaling": {"mrope_section": [2, 1, 1]}}, 3)]
)
def test_the_loaded_model_answers_by_its_config(config, axes):
    assert ropecore.registry.supports_mrope("draft")
    loaded = ropecore.load({"model_type": "draft", **config})
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert model.supports_mrope == ropecore.registry.supports_mrope(model) == (axes > 1)
        assert isinstance(model, ropecore.SupportsMRoPE) == (axes > 1)
        assert model.span_positions([5, 5], []).ids.tolist() == [[0, 1]] * axes


def test_a_plugin_with_its_own_rule_for_one_axis_keeps_it():
    model = ropecore.load({"model_type": "half_steps"})
    assert model.supports_mrope and model.positions([5, 5]).ids.tolist() == [[0, 0.5]]
