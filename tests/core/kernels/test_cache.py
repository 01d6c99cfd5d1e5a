"""Writing to a KV cache, and shifting the keys in one."""

import pytest
import torch
from support.backends import interpreted_launcher
from support.float64 import assert_rotated
from support.fused import NORMS, as_stored, make_norm
from support.rotations import AWKWARD, SPECS, STEPPED, assert_same_bits, inputs, normal, plain

from ropecore import KVWrite, RopeError, Rotary

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
CACHES = {
    "flat": lambda zeros, size: zeros(12, 2, size),
    "paged": lambda zeros, size: zeros(4, 2, 3, 2, size)[:, 1],
    "heads-first": lambda zeros, size: zeros(3, 2, 4, size).transpose(1, 2),
    "channels-first": lambda zeros, size: zeros(size, 12, 2).permute(1, 2, 0),
}


def cache_of(layout, size, dtype, device):
    return CACHES[layout](lambda *shape: torch.zeros(shape, dtype=dtype, device=device), size)


def assert_holds(cache, slots, rows):
    """The cache holds these rows, bit for bit, and zeros everywhere else."""
    expected = torch.zeros(12, *rows.shape[1:], dtype=cache.dtype, device=cache.device)
    for slot, row in zip(slots.flatten().tolist(), rows, strict=False):
        if slot >= 0:
            expected[slot] = row
    assert_same_bits(cache.reshape(expected.shape), expected)


@pytest.mark.parametrize(
    ("layout", "spec_name", "norm_name", "v_dim", "dtype", "stored"),
    [
        ("flat", "half", "rms", 128, torch.bfloat16, None),
        ("paged", "offset", None, 1500, torch.float16, None),
        ("heads-first", "odd", "everything", 5, torch.float32, None),
        ("channels-first", "blocks", None, 7, torch.bfloat16, None),
        ("paged", "partial-adjacent", "rms", 64, torch.bfloat16, FLOAT8[0]),
        ("channels-first", "odd", None, 21, torch.float16, FLOAT8[1]),
    ],
    ids=str,
)
def test_the_caches_get_the_bits_of_k_and_v(
    device, layout, spec_name, norm_name, v_dim, dtype, stored
):
    spec = SPECS[spec_name]
    rope, (positions, q, k) = Rotary(spec), inputs(spec, 4, dtype=dtype, device=device)
    v = normal(4, 2, v_dim, dtype=dtype, device=device, seed=9)
    norm = norm_name and make_norm(*NORMS[norm_name], spec.head_dim, device=device)
    expected = rope(positions, q, k, norm=norm)
    slots = torch.tensor([11, -1, 0], device=device)  # The last token has none.
    caches = [cache_of(layout, size, stored or dtype, device) for size in (spec.head_dim, v_dim)]
    scales = (0.3, torch.tensor([0.01, 7.0], device=device)) if stored else ()
    rope.rotate_(positions, q, k, norm=norm, write=KVWrite(slots, caches[0], v, caches[1], *scales))
    assert_same_bits(q, expected[0])
    assert_same_bits(k, expected[1])
    for cache, x, scale in zip(caches, (k, v), scales or (1, 1), strict=True):
        assert_holds(cache, slots, as_stored(x, cache.dtype, scale))
    assert all(x._version > 0 for x in (q, k, *caches))


@pytest.mark.parametrize("flat", [False, True])
def test_a_batch_with_heads_first(device, flat):
    positions, q, k = inputs(AWKWARD, 2, 2, device=device)
    slots, cache = (
        torch.tensor([[5, 3], [-7, 8]], device=device).int(),
        cache_of("paged", 12, k.dtype, device),
    )
    write = KVWrite(slots.flatten() if flat else slots.T.contiguous().T, cache)
    Rotary(AWKWARD).rotate_(
        positions, q.transpose(1, 2), k.transpose(1, 2), heads_first=True, write=write
    )
    assert_holds(cache, slots, k.flatten(0, 1))


def test_flat_rows_and_caches_that_are_columns_of_one_tensor(device):
    q, k, v = normal(2, 94, device=device).split([36, 24, 34], 1)
    cache, slots = torch.zeros(12, 2, 29, device=device), torch.tensor([4, 9], device=device)
    Rotary(plain(12)).rotate_(
        slots, q, k, write=KVWrite(slots, cache[..., 17:], v, cache[..., :17])
    )
    assert_holds(cache, slots, torch.cat([v.view(2, 2, 17), k.view(2, 2, 12)], -1))


@pytest.mark.parametrize("stored", FLOAT8, ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_16_bit_value_becomes_the_nearest_float8(device, dtype, stored):
    v = torch.arange(-(2**15), 2**15, device=device).short().view(dtype).view(1, 1, -1)
    zero, (q, k) = torch.zeros(1, dtype=torch.int64, device=device), v.new_zeros(2, 1, 1, 4096)
    cache = torch.zeros(1, 1, 2**16, dtype=stored, device=device)
    Rotary(plain(4096)).rotate_(zero, q, k, write=KVWrite(zero, k.clone(), v, cache))
    assert torch.equal(cache.float().isnan(), v.isnan())
    assert_same_bits(
        cache.view(torch.int8)[~v.isnan()], as_stored(v, stored).view(torch.int8)[~v.isnan()]
    )


@pytest.mark.parametrize("backend", ["triton-interpreted"], indirect=True)
def test_a_device_that_cannot_look_skips_slots_past_the_end(backend, monkeypatch):
    monkeypatch.setattr(interpreted_launcher(), "check_values", lambda operands: None)
    positions, q, k = inputs(AWKWARD, 3)
    whole, slots = torch.zeros(14, 2, 12), torch.tensor([12, 2**62, 3])
    Rotary(AWKWARD).rotate_(positions, q, k, write=KVWrite(slots, whole[:12]))
    assert_holds(whole[:12], slots[2:], k[2:])
    assert not whole[12:].any()


def test_offsets_past_32_bits(device):
    """Only the pages that are touched take memory."""
    memory = torch.empty(2**32 + 64, dtype=torch.uint8, device=device)
    cache = memory.view(FLOAT8[0]).as_strided((3, 1, 2, 12), (2**31, 0, 12, 1))
    positions, q, k = inputs(AWKWARD, 1, device=device)
    Rotary(AWKWARD).rotate_(
        positions, q, k, write=KVWrite(torch.tensor([2], device=device).int(), cache)
    )
    assert_same_bits(cache[2], as_stored(k, FLOAT8[0]))


@pytest.mark.parametrize("spec_name", ["partial-half", "sections", "offset", "blocks"])
def test_a_shift_turns_by_the_difference_and_does_not_scale_again(device, spec_name):
    spec = SPECS[spec_name]
    old, _, k = inputs(spec, 2, dtype=torch.bfloat16, device=device)
    new = old[0].flip(0) + 10**6 + 0.25
    moved = Rotary(spec).shift_(old.int(), new, k.clone())
    assert_rotated(moved, spec.replace(scale=1.0), new.double() - old, k)


@pytest.mark.parametrize("layout", CACHES)
def test_a_shift_within_a_cache_leaves_other_slots_alone(device, layout):
    spec = plain(12, 4, offset=1, scale=2.0, axes=[0, 1, 1, 0])
    cache = cache_of(layout, 12, torch.float32, device)
    before = normal(12, 2, 12, device=device)
    cache.copy_(before.view(cache.shape))
    old, slots = inputs(spec, 3, device=device)[0], torch.tensor([10, -1, 4], device=device)
    Rotary(spec).shift_(old, 2 * old, cache, slots=slots)
    after, others = cache.reshape(before.shape), [slot for slot in range(12) if slot not in (10, 4)]
    assert_rotated(after[[10, 4]], spec.replace(scale=1.0), old[:, ::2], before[[10, 4]])
    assert_same_bits(after[others], before[others])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (STEPPED, "fixed_length"),
        (AWKWARD, "different angles"),
        (SPECS["second-frequencies"], "different angles"),
    ],
    ids=["steps", "axes", "frequencies"],
)
def test_specs_that_cannot_be_shifted(spec, message):
    positions, _, k = inputs(spec, 2)
    with pytest.raises(RopeError, match=message):
        Rotary(spec).shift_(positions, positions + 1, k)
