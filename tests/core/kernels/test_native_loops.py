"""The C kernel has copies of its loops for some widths and norms, and streams large calls."""

import pytest
import torch
from support.float64 import assert_rotated
from support.fused import NORMS, as_stored, assert_rounded_once, exact, make_norm
from support.rotations import assert_same_bits, inputs, normal, plain

from ropecore import KVWrite, Rotary
from ropecore.kernels.cpu import INSTRUCTION_SETS

pytestmark = pytest.mark.parametrize(
    "backend", [f"native-{name}" for name in INSTRUCTION_SETS], indirect=True
)
# The head's size and its rotated channels: every count of parts, whole and partial.
WIDTHS = [(n, n) for n in (6, 32, 40, 64, 72, 96, 104, 128, 160)] + [(80, 20), (256, 128), (72, 64)]
SLOW_DTYPES = [pytest.param(x, marks=pytest.mark.slow) for x in (torch.float16, torch.float32)]
KINDS = [NORMS["rms"], NORMS["across"], ("D", None, {"kind": "layer"}), NORMS["layer"]]


@pytest.mark.parametrize("dtype", [torch.bfloat16, *SLOW_DTYPES], ids=str)
@pytest.mark.parametrize("pairing", ["half", "adjacent"])
def test_every_width_with_every_norm(backend, pairing, dtype):
    for size, rotated in WIDTHS:
        spec = plain(size, rotated // 2, pairing=pairing)
        positions, q, k = inputs(spec, 7, dtype=dtype)
        assert_rotated(Rotary(spec)(positions, q)[0], spec, positions, q)
        for kind in KINDS:
            norm = make_norm(*kind, size, dtype=dtype)
            got = Rotary(spec).rotate_(positions, q.clone(), k.clone(), norm=norm)
            for ours, right in zip(got, exact(spec, positions, q, k, norm), strict=True):
                assert_rounded_once(ours, right)


@pytest.mark.parametrize(("size", "stored"), [(128, None), (72, None), (96, torch.float8_e4m3fn)])
def test_a_call_larger_than_the_caches_has_the_bits_of_small_ones(backend, size, stored):
    rope, tokens = Rotary(plain(size)), (17 << 20) // (10 * size * 2)
    q, k, v = normal(64, 12, size, dtype=torch.bfloat16).split([8, 2, 2], 1)
    positions, norm = torch.arange(64), make_norm(*NORMS["rms"], size)
    small = rope(positions, q, k, norm=norm)
    picked, slots = torch.arange(tokens) % 64, torch.arange(tokens).flip(0)
    caches = torch.zeros(2, tokens, 2, size, dtype=stored or q.dtype)
    write = KVWrite(slots, caches[0], v[picked], caches[1])
    large = rope(positions[picked], q[picked], k[picked], norm=norm, write=write)
    for got, expected in zip(large, small, strict=True):
        assert_same_bits(got, expected[picked])
    for cache, x in zip(caches, (small[1], v), strict=True):
        assert_same_bits(cache, (as_stored(x, stored, 1) if stored else x)[picked[slots]])
