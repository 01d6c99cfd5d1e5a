"""Seeded random specs, norms, layouts and caches, against float64. Memory around them must stay."""

import math
import random

import pytest
import torch
from support.fused import as_stored, assert_rounded_once, exact, make_norm, parameters_of
from support.rotations import DTYPES, PAIRINGS, assert_same_bits, integers, normal, plain

from ropecore import KVWrite, QKNorm, Rotary, RotarySpec


def random_spec(rng):
    blocks, axes = rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 3, 9])
    pairs, offset = blocks * rng.choice([1, 3, 8, 16, 17, 32, 64]), rng.choice([0, 0, 1, 32])

    def axis_map():
        return [rng.randrange(axes) for _ in range(pairs)]

    return RotarySpec(
        head_dim=offset + 2 * pairs + rng.choice([0, 0, 3, 64]),
        inv_freq=[rng.random() for _ in range(pairs)],
        second_inv_freq=rng.choice([None, None, [rng.random() for _ in range(pairs)]]),
        pairing=rng.choice(PAIRINGS),
        offset=offset,
        blocks=blocks,
        axes=axis_map(),
        second_axes=rng.choice([None, None, axis_map()]),
        num_axes=axes,
        scale=rng.choice([1.0, 1.3]),
    )


class Arena:
    """Hands out views with random strides, and knows which bytes lie between them."""

    def __init__(self, rng):
        self.rng, self.spare = rng, []

    def holding(self, values):
        order = list(range(values.dim() - 1))
        self.rng.shuffle(order)
        order.insert(self.rng.choice([len(order)] * 3 + [0]), len(order))
        padded = [values.shape[dim] + self.rng.choice([0, 0, 1]) for dim in order]
        whole = values.new_zeros(1 + math.prod(padded) + 16)
        start = self.rng.choice([0, 1])

        def view(x):
            by_order = x[start : start + math.prod(padded)].view(padded)
            restored = by_order.permute([order.index(dim) for dim in range(len(order))])
            return restored[tuple(map(slice, values.shape))]

        outside = torch.ones_like(whole, dtype=torch.bool)
        view(outside).fill_(False)
        self.spare.append((whole, outside))
        return view(whole).copy_(values)

    def assert_untouched(self):
        assert not any(whole.float()[outside].any() for whole, outside in self.spare)


def one_call(seed, device):
    rng = random.Random(seed)
    spec, dtype, arena = random_spec(rng), rng.choice(DTYPES), Arena(rng)
    rope, tokens = Rotary(spec), rng.choice([(2,), (1, 1), (2, 2)])
    heads, count = (rng.choice([1, 2, 17]), rng.choice([1, 3])), math.prod(tokens)
    positions = integers(spec.num_axes, *tokens, high=10**6, device=device, seed=seed)
    q, k, v = (
        arena.holding(normal(*tokens, n, size, dtype=dtype, device=device, seed=seed + n + size))
        for n, size in ((heads[0], spec.head_dim), (heads[1], spec.head_dim), (heads[1], 40))
    )
    fields = {"kind": rng.choice(["rms", "layer"]), "weight_offset": rng.choice([0.0, 1.0])}
    fields |= {flag: rng.random() < 0.3 for flag in ("across_heads", "after_rotation")}
    shapes = (rng.choice([None, "D", "H,D", "H*D"]) for _ in "wb")
    norm = make_norm(*shapes, fields, spec.head_dim, heads, rng.choice(DTYPES), device)

    seeds = [arena.holding(normal(*x.shape, dtype=dtype, device=device, seed=3)) for x in (q, k)]
    leaves = [x.requires_grad_() for x in (q.detach(), k.detach(), *parameters_of(norm))]
    wide = [x.detach().cpu().double().requires_grad_() for x in leaves]
    named = dict(zip(map(id, leaves), wide, strict=True))
    expected = exact(spec, positions, *wide[:2], QKNorm(*(named.get(id(x), x) for x in norm)))
    got = rope(positions, *leaves[:2], norm=norm)
    grads = torch.autograd.grad(got, leaves, seeds)
    expected_grads = torch.autograd.grad(expected, wide, [x.cpu().double() for x in seeds])
    # With two channels, a layer norm's gradient is the small difference of large terms.
    for pair in zip(
        [*got, *grads * (spec.head_dim > 4)], [*expected, *expected_grads], strict=False
    ):
        assert_rounded_once(*pair)

    stored = rng.choice([dtype, dtype, torch.float8_e4m3fn, torch.float8_e5m2])
    pages = rng.choice([(6,), (2, 3)])
    caches = [arena.holding(x.new_zeros(*pages, *x.shape[-2:]).to(stored)) for x in (k, v)]
    slots = rng.sample(range(-2, 6), count)
    scale = None if stored == dtype else rng.uniform(0.001, 2)
    write = KVWrite(torch.tensor(slots, device=device), caches[0], v, caches[1], scale, scale)
    with torch.no_grad():
        rope.rotate_(positions, q, k, norm=norm, write=write)
    assert_same_bits(q, got[0])
    for cache, x in zip(caches, (got[1].detach(), v), strict=True):
        rows = as_stored(x.reshape(count, *x.shape[-2:]), stored, scale).float()
        held = [rows[slots.index(s)] if s in slots else 0 * rows[0] for s in range(6)]
        assert torch.equal(cache.float().reshape(6, *x.shape[-2:]), torch.stack(held))
    arena.assert_untouched()


def test_random_calls(backend, device, subtests):
    for seed in range(4 if backend.startswith("triton") else 60):
        with subtests.test(seed=seed):
            one_call(seed, device)


@pytest.mark.parametrize(
    "backend", ["native-avx512", "native-avx2", "native-portable"], indirect=True
)
def test_large_calls_that_prefetch_and_share_threads(backend, set_threads):
    set_threads(2)
    spec, slots = random_spec(random.Random(0)).replace(head_dim=512), torch.randperm(900)[:600]
    positions = integers(spec.num_axes, 2, 301)
    q, k, v = normal(2, 301, 4, 512, dtype=torch.bfloat16).split([2, 1, 1], 2)
    norm, caches = make_norm("D", None, {}, 512), torch.zeros(2, 300, 3, 1, 512, dtype=q.dtype)
    expected = exact(spec, positions, q, k, norm)
    Rotary(spec).rotate_(positions, q, k, norm=norm, write=KVWrite(slots, caches[0], v, caches[1]))
    for x, right in zip((q, k), expected, strict=True):
        assert_rounded_once(x, right)
    for cache, x in zip(caches, (k, v), strict=True):
        assert_same_bits(cache.flatten(0, 1)[slots], x.flatten(0, 1)[:600])


@pytest.mark.parametrize("start", [0, 8])
@pytest.mark.parametrize(
    "backend", ["native-avx512", "native-avx2", "native-portable"], indirect=True
)
def test_calls_so_large_that_they_stream_into_aligned_caches(backend, start):
    q, k, v = normal(48 * 128).bfloat16().repeat(1700, 1).view(1700, 48, 128).split([32, 8, 8], 1)
    slots, memory = torch.randperm(1700), torch.zeros(start + 2 * k.numel(), dtype=k.dtype)
    caches = memory[start:].view(2, *k.shape)
    Rotary(plain(128)).rotate_(
        torch.arange(1700), q, k, write=KVWrite(slots, caches[0], v, caches[1])
    )
    assert torch.equal(caches[0, slots], k) and torch.equal(caches[1, slots], v)


@pytest.mark.parametrize("head_dim", [128, 136])
@pytest.mark.parametrize("backend", ["native-avx512", "native-avx2"], indirect=True)
def test_streamed_outputs_and_gradients_have_the_bits_of_a_small_call(backend, head_dim):
    rope, norm = Rotary(plain(head_dim)), make_norm("D", None, {}, head_dim)
    rows, results = normal(1, 40, head_dim, dtype=torch.bfloat16), []
    for tokens in (1, 1700):
        q, k = (x.requires_grad_() for x in rows.repeat(tokens, 1, 1).split([32, 8], 1))
        outputs = rope(torch.full((tokens,), 77), q, k, norm=norm)
        results.append([*outputs, *torch.autograd.grad(outputs, (q, k), (q.flip(1), k.flip(1)))])
    for one, many in zip(*results, strict=True):
        assert torch.equal(many, one.expand_as(many))
