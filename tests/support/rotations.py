"""Specs and seeded inputs for the kernel tests."""

import pytest
import torch

from ropecore import LengthStep, RotarySpec

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
PAIRINGS = ("half", "adjacent")
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
every_pairing = pytest.mark.parametrize("pairing", PAIRINGS)


def frequencies(pairs, base=10000.0):
    return [base ** (-pair / pairs) for pair in range(pairs)]


def plain(head_dim, pairs=None, **fields):
    return RotarySpec(head_dim=head_dim, inv_freq=frequencies(pairs or head_dim // 2), **fields)


SPECS = {
    "half": plain(128),
    "adjacent": plain(128, pairing="adjacent"),
    "partial-half": plain(128, 16, scale=1.1386),
    "partial-adjacent": plain(128, 32, pairing="adjacent"),
    "offset": plain(192, 32, offset=128, pairing="adjacent"),
    "sections": plain(128, axes=[0] * 16 + [1] * 24 + [2] * 24),
    "second-axes": plain(80, axes=[0, 1, 2, 3] * 10, second_axes=[1, 1, 0, 2] * 10),
    "odd": plain(37, 11, offset=3, axes=[1] * 11, second_axes=[0] * 11, pairing="adjacent"),
    "blocks": plain(72, blocks=2, axes=[0] * 18 + [1] * 18),
    "second-frequencies": plain(64, 30, pairing="adjacent", second_inv_freq=frequencies(30, 7.0)),
}
# Small, and with every feature that makes the matrix differ from a plain rotation's.
AWKWARD = plain(12, 4, offset=1, scale=1.25, axes=[0, 1, 2, 0], second_axes=[1, 1, 0, 2])
STEPPED = plain(12, steps=[LengthStep(above=100, inv_freq=frequencies(6, 50.0), scale=1.5)])


def normal(*shape, dtype=torch.float32, device="cpu", seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator).to(device, dtype)


def integers(*shape, high=5000, device="cpu", seed=0):
    return torch.randint(high, shape, generator=torch.Generator().manual_seed(seed)).to(device)


def inputs(spec, *tokens, heads=(3, 2), dtype=torch.float32, device="cpu", seed=0):
    """Positions `[axes, *tokens]`, and q and k `[*tokens, heads, head_dim]`."""
    q, k = (
        normal(*tokens, count, spec.head_dim, dtype=dtype, device=device, seed=2 * seed + index)
        for index, count in enumerate(heads)
    )
    return integers(spec.num_axes, *tokens, device=device, seed=seed), q, k


def split_fused(qkv, head_dim, heads=(3, 2)):
    """The q and k within a `[..., (q heads + 2 * k heads) * head_dim]` projection."""
    by_head = qkv.unflatten(-1, (-1, head_dim))
    return by_head[..., : heads[0], :], by_head[..., heads[0] : sum(heads), :]


def bits(x):
    """x as integers, so that a comparison tells NaNs and the two zeros apart."""
    return x.detach().view(
        {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[x.itemsize]
    )


def assert_same_bits(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    differing = (bits(got) != bits(expected)).nonzero()
    assert not len(differing), f"{len(differing)} values differ, first at {differing[0].tolist()}"
