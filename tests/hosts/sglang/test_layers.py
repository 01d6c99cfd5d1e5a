"""Layers from SGLang's `get_rope`, with our forward and with their own."""

import pytest
import torch
from support.kernel_runs import recorded_launches
from support.sglang_stand_in import writing_forward

from ropecore_hosts.sglang.layers import take_over

HEAD = 64
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
SECTIONS = {"rope_type": "default", "mrope_section": [12, 10, 10]}
REPRODUCED = {
    "plain": None,
    "sections": SECTIONS,
    "interleaved": SECTIONS | {"mrope_interleaved": True},
    "sections with yarn": SECTIONS | YARN,
    "yarn": YARN,
    "linear": {"rope_type": "linear", "factor": 3.0},
    "llama3": YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    "dynamic": {"rope_type": "dynamic", "factor": 2.0},
}


def get_rope(scaling=None, neox=True, dtype=torch.float32, **options):
    from sglang.srt.layers.rotary_embedding import factory

    factory._ROPE_DICT.clear()
    return factory.get_rope(HEAD, HEAD, 2048, 10000, neox, scaling, dtype, **options)


def arguments(layer, dtype=torch.float32):
    """Positions, and q, k and v as views of one projection."""
    torch.manual_seed(0)
    axes = len(getattr(layer, "mrope_section", None) or [0])
    qkv = torch.randn(7, 8 * HEAD).to(dtype).split([4 * HEAD, 2 * HEAD, 2 * HEAD], dim=1)
    return torch.randint(2048, (axes, 7)).squeeze(0), *qkv


@pytest.mark.parametrize("neox, dtype", [(True, torch.float32), (False, torch.bfloat16)])
@pytest.mark.parametrize("name", REPRODUCED)
def test_a_layer_rotates_with_our_kernel(name, neox, dtype):
    layer = get_rope(REPRODUCED[name], neox, dtype)
    assert take_over(layer) is None
    positions, q, k, _ = arguments(layer, dtype)
    expected = layer.forward_native(positions, q, k)
    with recorded_launches() as launches:
        found = layer(positions, q, k)
    assert len(launches) == 1
    torch.testing.assert_close(found, expected, atol=1e-3 if dtype.itemsize == 4 else 5e-2, rtol=0)


def store_for(v):
    from sglang.kernels.ops.attention.rope import FusedSetKVBufferArg

    k_buffer, v_buffer = torch.zeros(2, 12, 2 * HEAD)
    return FusedSetKVBufferArg(v, k_buffer, v_buffer, torch.tensor([9, 3, 4, 11, 0, 1, 7]))


@pytest.mark.parametrize("k_factor, calls", [(1, 1), (2, 0)])
def test_the_cache_is_written_in_the_same_call_if_sglang_writes_alike(k_factor, calls):
    layer = get_rope()
    own = layer._forward_method = writing_forward(layer, k_factor)
    assert take_over(layer) is None
    results = []
    for call in (own, layer):
        positions, q, k, v = arguments(layer)
        store = store_for(v)
        with recorded_launches() as launches:
            call(positions, q, k, fused_set_kv_buffer_arg=store)
        results.append((q, k, store.k_buffer, store.v_buffer))
    assert len(launches) == calls
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)


def test_calls_that_were_not_proved_or_are_compiled_go_to_sglang():
    layer = get_rope()
    assert take_over(layer) is None
    positions, q, k, _ = arguments(layer)
    compiled = torch.compile(layer._forward_method, backend="eager", fullgraph=True)
    for call, options in ((layer, {"offsets": positions * 0 + 1}), (compiled, {})):
        with recorded_launches() as launches:
            found = call(positions % 2000, q, k, **options)
        expected = layer.forward_native(positions % 2000, q, k, **options)
        assert not launches
        torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_layers_that_are_left_alone():
    rewritten = get_rope()
    rewritten.cos_sin_cache[1000:] *= 1.01
    learned = get_rope()
    learned.lerope_alpha = torch.zeros(HEAD // 2)
    factors = {"short_factor": [1.0] * 32, "long_factor": [2.0] * 32}
    long = get_rope(factors | {"rope_type": "longrope", "original_max_position_embeddings": 512})
    for layer, reason in ((rewritten, "other results"), (learned, "learned"), (long, "no place")):
        assert reason in take_over(layer)
        assert getattr(layer, "_forward_method", None) is None
