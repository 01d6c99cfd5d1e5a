"""A compiled graph that is called again, with inputs that share memory in another way."""

import pytest
import torch
from support.rotations import assert_same_bits, normal, plain

from ropecore import KVWrite, Rotary

ROPE, POSITIONS = Rotary(plain(16)), torch.arange(1, 6)
INDUCTOR = pytest.param("inductor", marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def assert_as_eager(compiled, function, views, shape):
    results = []
    for call in (function, compiled):
        memory = normal(*shape)
        results.append((call(*views(memory)), memory))
    for got, expected in zip(*results, strict=True):
        assert_same_bits(got, expected)


@pytest.mark.parametrize(
    ("backend_name", "dynamic", "mode"),
    [
        ("aot_eager", None, torch.no_grad),
        ("aot_eager", True, torch.inference_mode),
        pytest.param("inductor", None, torch.inference_mode, marks=pytest.mark.slow),
        pytest.param("inductor", True, torch.no_grad, marks=pytest.mark.slow),
    ],
)
def test_an_input_that_is_first_used_after_the_call(backend_name, dynamic, mode):
    def step(unrotated, q):
        ROPE.rotate_(POSITIONS, q)
        return torch.cat([unrotated, q], -1)

    compiled = torch.compile(step, fullgraph=True, backend=backend_name, dynamic=dynamic)
    with mode():
        for views, shape in (
            (lambda x: x[2:7].split([32, 16], -1), (10, 2, 48)),
            (lambda x: x[5:].split([32, 16], -1), (10, 2, 48)),
            (lambda x: x[2:7].split([32, 16], -1), (12, 2, 48)),
            (lambda x: ((x * 2)[2:7, :, :32], x[2:7, :, 32:]), (10, 2, 48)),
        ):
            assert_as_eager(compiled, step, views, shape)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("interleaved", [False, True])
def test_operands_that_overlap_only_in_a_later_call(dynamic, interleaved):
    def step(q, k):
        ROPE.rotate_(POSITIONS, q, k)

    compiled = torch.compile(step, backend="aot_eager", dynamic=dynamic)
    x, y = normal(5, 8, 16), normal(5, 8, 16)
    compiled(x[:, 1:3], (x if interleaved else y)[:, 3:5])
    before = x.clone()
    with pytest.raises(Exception, match="q and k overlap"):
        compiled(x[:, 1:3], x[:, 2:4])
    assert_same_bits(x, before)


@pytest.mark.parametrize("backend_name", ["aot_eager", INDUCTOR])
def test_a_projection_that_starts_inside_its_buffer(backend_name):
    def step(qkv, kv):
        q, k, v = qkv.split([4, 2, 2], 1)
        ROPE.rotate_(POSITIONS, q, k, write=KVWrite(POSITIONS, kv[0], v, kv[1]))
        return q + 1

    compiled = torch.compile(step, fullgraph=True, backend=backend_name, dynamic=True)
    with torch.inference_mode():
        for start in (3, 2):
            views = lambda x, start=start: (x[start : start + 5], x[8:].view(2, -1, 2, 16))  # noqa: E731
            assert_as_eager(compiled, step, views, (12, 8, 16))


@pytest.mark.slow
def test_each_layers_views_of_one_cache_share_a_graph():
    def step(k, k_cache, v_cache):
        write = KVWrite(POSITIONS, k_cache, k, v_cache)
        return ROPE(POSITIONS, k, k, write=write, out=(torch.empty_like(k), None))[0]

    compiled, k = torch.compile(step, fullgraph=True), normal(5, 2, 16)
    for layer, stance in ((1, "default"), (2, "fail_on_recompile"), (0, "default")):
        with torch.compiler.set_stance(stance):
            assert_as_eager(compiled, step, lambda x, i=layer: (k, *x[i]), (3, 2, 2, 4, 2, 16))
