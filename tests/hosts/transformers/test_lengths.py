"""Frequencies that follow the length, in a step that a CUDA graph could capture."""

import pytest
import torch
from support import tiny_models as tiny
from torch.utils._python_dispatch import TorchDispatchMode

from ropecore import RopeWarning, RotarySpec
from ropecore.integrations.transformers import patch

pytestmark = pytest.mark.filterwarnings("ignore:This model's frequencies")


def test_a_static_cache_across_the_trained_length():
    model, inputs = tiny.build("phi3-longrope"), tiny.batch(length=10)
    expected = tiny.generate(model, inputs, cache_implementation="static")
    tiny.assert_close(tiny.generate(patch(model), inputs, cache_implementation="static"), expected)


@pytest.mark.slow
def test_one_graph_serves_both_sides_of_the_trained_length(fresh_compiler):
    stock, model = (tiny.build("phi3-longrope", num_hidden_layers=1) for _ in range(2))
    graphs, tokens = [], tiny.batch()["input_ids"][:1, :4]
    patch(model).compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for start in (0, 4, 5, 900):
        inputs = {"attention_mask": tokens > 0, "position_ids": torch.arange(4)[None] + start}
        inputs["input_ids"] = tokens
        tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))
    assert len(graphs) == 1


def test_a_new_position_builds_no_spec(monkeypatch):
    model, token = patch(tiny.build("phi3-longrope")), torch.tensor([[5]])
    model(token, position_ids=torch.tensor([[20]]))
    monkeypatch.setattr(RotarySpec, "__post_init__", None)
    for position in (21, 22, 5000):
        assert model(token, position_ids=torch.tensor([[position]])).logits.isfinite().all()


class NoReads(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function is not torch.ops.aten._local_scalar_dense.default
        return function(*args, **(kwargs or {}))


def test_positions_on_a_device_are_never_read_and_stale_keys_still_warn():
    """The meta device stands for an accelerator here: reading a value from it fails."""
    model = patch(tiny.build("phi3-longrope")).to("meta")
    tokens = torch.ones(1, 8, dtype=torch.long, device="meta")
    with NoReads():
        cache = {tiny.CACHE_KEYWORD: model(tokens, use_cache=True)[tiny.CACHE_KEYWORD]}
        with pytest.warns(RopeWarning, match="fixed_length"):
            model(tokens[:, :1], **cache)
