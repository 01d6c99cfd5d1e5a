"""examples/engine.py against runs with no chunks, no batch and no cache."""

import importlib.util
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import ropecore

_SPEC = importlib.util.spec_from_file_location(
    "engine", Path(__file__).parents[2] / "examples" / "engine.py"
)
engine = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(engine)

TEXT = {
    "model_type": "qwen2",
    "hidden_size": 128,
    "num_attention_heads": 4,
    "rope_theta": 10000.0,
    "max_position_embeddings": 16,
}
CONFIGS = {
    "mrope": engine.CONFIG,
    "text": TEXT,
    "dynamic": TEXT | {"rope_scaling": {"rope_type": "dynamic", "factor": 4.0}},
}
IMAGE_TOKEN = 151655


def whole_run(model, network, request):
    """Each token's logits from a prefill of all before it, placed from the processor's outputs."""
    tokens, all_logits = list(request.tokens), []
    grids = [item.data["image_grid_thw"] for item in request.media]
    for _ in range(request.new_tokens):
        marked = torch.tensor(tokens)
        for item in request.media:
            marked[item.offset : item.offset + item.length] = IMAGE_TOKEN
        ids = model.positions(marked, image_grid_thw=grids).ids
        all_logits.append(network.step(ids, [(engine.Request([]), tokens)])[0])
        tokens.append(int(all_logits[-1].argmax()))
    return tokens, all_logits


@pytest.mark.parametrize("name", CONFIGS)
def test_chunks_and_batches_change_nothing(name):
    model = ropecore.load(CONFIGS[name], fixed_length=64)
    network = engine.Network(model)
    expected = [whole_run(model, network, request) for request in engine.sample_requests()]
    steps = {}
    for budget in (1, 7, 16, 1000):
        requests = engine.sample_requests()
        steps[budget] = engine.generate(model, network, requests, budget)
        for request, (tokens, logits) in zip(requests, expected, strict=True):
            assert request.tokens == tokens
            assert_close(request.logits, logits, atol=2e-4, rtol=0)
    assert steps[1] == sum(len(tokens) - 1 for tokens, _ in expected)
    assert steps[1] > steps[7] > steps[16] > steps[1000] == 8


@pytest.mark.parametrize("name", ["mrope", "dynamic"])
def test_the_comparison_sees_the_usual_faults(name):
    """An engine that ignores the images, or lets the frequencies move under its cache."""
    model = ropecore.load(CONFIGS[name])
    network = engine.Network(model)
    request = engine.sample_requests()[1]
    _, expected = whole_run(model, network, request)
    request.media = ()
    engine.generate(model, network, [request], 7)
    assert (request.logits[0] - expected[0]).abs().max() > 0.1


def test_a_budget_of_nothing_is_refused():
    model = ropecore.load(TEXT)
    with pytest.raises(ValueError, match="budget"):
        engine.generate(model, engine.Network(model), engine.sample_requests(), 0)


def test_it_prints_each_request(capsys):
    engine.main()
    assert capsys.readouterr().out.count("->") == 4
