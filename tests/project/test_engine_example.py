"""examples/engine.py against runs with no chunks, no batch and no cache."""

import importlib.util
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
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
    "scaled queries": TEXT | {"model_type": "llama4_text", "floor_scale": 4, "attn_scale": 0.5},
}
IMAGE_TOKEN = 151655


def uncached_logits(network, tokens, media):
    """The logits after `tokens`, from separate norm, rotation and attention, with no cache."""
    marked = torch.tensor(tokens)
    for item in media:
        marked[item.offset : item.offset + item.length] = IMAGE_TOKEN
    grids = [item.data["image_grid_thw"] for item in media]
    ids = network.model.positions(marked, image_grid_thw=grids).ids
    x = network.embedding[torch.tensor(tokens) % network.VOCABULARY]
    for layer in network.layers:
        q, k, v = (x @ layer.to_qkv).view(len(x), 3, network.HEADS, -1).unbind(1)
        q = F.rms_norm(q, q.shape[-1:], layer.norm.q_weight, 1e-6)
        k = F.rms_norm(k, k.shape[-1:], layer.norm.k_weight, 1e-6)
        if rope := network.model.rotary(layer.number):
            q, k = rope(ids, q, k)
        else:  # Llama 4's, below
            q = q * (1 + 0.5 * ((ids[0] + 1) // 4).log1p())[:, None, None]
        out = F.scaled_dot_product_attention(
            *(t.transpose(0, 1) for t in (q, k, v)), is_causal=True
        )
        x = x + out.transpose(0, 1).flatten(1) @ layer.to_out
    return x[-1] @ network.unembedding


def whole_run(network, request):
    """Each token's logits from a prefill of all before it, placed from the processor's outputs."""
    tokens, all_logits = list(request.tokens), []
    for _ in range(request.new_tokens):
        all_logits.append(uncached_logits(network, tokens, request.media))
        tokens.append(int(all_logits[-1].argmax()))
    return tokens, all_logits


@pytest.mark.parametrize("name", CONFIGS)
def test_chunks_and_batches_change_nothing(name):
    model = ropecore.load(CONFIGS[name], fixed_length=64)
    network = engine.Network(model)
    expected = [whole_run(network, request) for request in engine.sample_requests()]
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
    _, expected = whole_run(network, request)
    request.media = ()
    engine.generate(model, network, [request], 7)
    assert (request.logits[0] - expected[0]).abs().max() > 0.1


def test_a_second_turn_with_a_new_image_keeps_the_cache():
    model = ropecore.load(engine.CONFIG)
    network, requests = engine.Network(model), engine.sample_requests()[1:3]
    engine.generate(model, network, requests, 16)
    for request in requests:
        request.add_turn([25, *[0] * 12, 26], [engine.image(1, 3, 4)])
    expected = [whole_run(network, request) for request in requests]
    # One token at a time: the last of the first turn, the 14 new ones, and 7 that are generated.
    assert engine.generate(model, network, requests, 1) == 2 * (1 + 14 + 7)
    for request, (tokens, logits) in zip(requests, expected, strict=True):
        assert request.tokens == tokens
        assert_close(request.logits, logits, atol=2e-4, rtol=0)


def test_each_node_of_a_draft_tree_scores_as_its_own_path():
    model = ropecore.load(engine.CONFIG)
    network, request = engine.Network(model), engine.sample_requests()[1]
    engine.generate(model, network, [request], 16)
    got = engine.score_drafts(model, network, request, [(0, 51), (0, 52), (1, 53), (2, 54)])
    paths = [[], [51], [52], [51, 53], [52, 54]]
    want = [uncached_logits(network, request.tokens + path, request.media) for path in paths]
    assert_close(list(got), want, atol=2e-4, rtol=0)


def test_released_pages_serve_again():
    model = ropecore.load(TEXT)
    network, requests = engine.Network(model), [engine.Request([1] * 40) for _ in range(2)]
    del network.free_pages[3:]
    engine.generate(model, network, requests[:1], 64)
    with pytest.raises(MemoryError, match="cache is full"):
        engine.generate(model, network, requests[1:], 64)
    network.release(requests[0])
    engine.generate(model, network, requests[1:], 64)
    assert requests[0].tokens == requests[1].tokens


def test_a_budget_of_nothing_is_refused():
    model = ropecore.load(TEXT)
    with pytest.raises(ValueError, match="budget"):
        engine.generate(model, engine.Network(model), engine.sample_requests(), 0)


def test_it_prints_each_request(capsys):
    engine.main()
    assert capsys.readouterr().out.count("->") == 4
