"""Seeded random specs, shapes, strides and dtypes against float64."""

import itertools
import math
import random

import pytest
import torch
from support.float64 import assert_rotated
from support.rotations import DTYPES, PAIRINGS, assert_same_bits, normal

from ropecore import Rotary, RotarySpec
from ropecore.kernels import memory
from ropecore.kernels.operands import TensorLayout


def random_spec(rng):
    pairs = rng.choice([rng.randint(1, 70), rng.choice([8, 16, 32, 64])])
    before, after = (rng.choice([0, 0, rng.randint(1, 40)]) for _ in range(2))
    count = rng.choice([1, 1, 2, 3, 4, 9])
    axes, second = ([rng.randrange(count) for _ in range(pairs)] for _ in range(2))
    return RotarySpec(
        head_dim=before + 2 * pairs + after,
        inv_freq=[rng.choice([1, 1, 1, -1, 0]) * 10 ** rng.uniform(-7, 1) for _ in range(pairs)],
        scale=rng.choice([1.0, rng.uniform(0.5, 2)]),
        pairing=rng.choice(PAIRINGS),
        offset=before,
        axes=axes,
        second_axes=rng.choice([None, second]),
        num_axes=count,
    )


def random_view(rng, values):
    """Memory, and a view of it that holds `values`, with dimensions in any order and with gaps."""
    order = rng.sample(range(values.dim()), values.dim())
    if rng.random() < 0.7:
        order.sort(key=lambda dim: dim != values.dim() - 1)
    strides, size = [0] * values.dim(), rng.choice([1, 1, 1, 1, 2, 3])
    for dim in order:
        strides[dim] = size
        size = size * values.shape[dim] + rng.choice([0, 0, 1, 16])
    # It ends with the view, so that a sanitizer sees any access beyond.
    start = rng.choice([0, 0, 1, 7])
    size = start + 1 + sum((n - 1) * step for n, step in zip(values.shape, strides, strict=True))
    whole = normal(size, dtype=values.dtype, device=values.device)
    return whole, whole.as_strided(values.shape, strides, start).copy_(values)


def random_call(rng, device):
    spec, dtype = random_spec(rng), rng.choice(DTYPES)
    rank = rng.choice([2, 3, 4, 4])
    heads_first = rank > 2 and rng.random() < 0.5
    tokens = (rng.randint(1, 3), rng.randint(1, 3)) if rank == 4 else (rng.randint(1, 5),)

    def data():
        shape = (*tokens, rng.choice([1, 2, 3, 5, 8]), spec.head_dim)
        x = normal(*shape, dtype=dtype, device=device, seed=rng.randrange(2**31))
        return x.flatten(1) if rank == 2 else x.transpose(-2, -3) if heads_first else x

    shape = rng.choice([(spec.num_axes, *tokens)] * 3 + [(1, *tokens), tokens, tokens[-1:]])
    reach = rng.choice([1, 100, 2e6])
    values = [rng.uniform(-reach, reach) for _ in range(math.prod(shape))]
    kind = rng.choice([torch.int64, torch.int32, torch.float32, torch.float64])
    positions = torch.tensor(values, dtype=torch.float64).view(shape).to(device, kind)
    operands = [random_view(rng, data()) for _ in range(rng.choice([1, 2, 2, 2]))]
    return spec, random_view(rng, positions)[1], operands, heads_first


@pytest.mark.parametrize("seed", range(4))
def test_random_calls(backend, device, seed):
    rng = random.Random(seed)
    for _ in range(3 if backend.startswith("triton") else 60):
        spec, positions, operands, heads_first = random_call(rng, device)
        rope, views = Rotary(spec), [view for _, view in operands]

        leaves = [view.detach().requires_grad_() for view in views]
        outputs = rope(positions, *leaves, heads_first=heads_first)[: len(views)]
        grads = torch.autograd.grad(outputs, leaves, views)
        expected = []
        for (whole, view), out, grad in zip(operands, outputs, grads, strict=True):
            assert_rotated(out, spec, positions, view, heads_first)
            assert_rotated(grad, spec, positions, view, heads_first, transpose=True)
            expected.append(whole.clone())
            expected[-1].as_strided(view.shape, view.stride(), view.storage_offset()).copy_(out)

        rope.rotate_(positions, *views, heads_first=heads_first)
        for (whole, _), after in zip(operands, expected, strict=True):
            assert_same_bits(whole, after)


def test_overlap_answers_equal_those_of_listing_every_byte():
    rng = random.Random(0)

    def random_tensor():
        rank = rng.randint(1, 4)
        shape = tuple(rng.randint(1, 3) for _ in range(rank))
        strides = tuple(rng.randint(0, 14) for _ in range(rank))
        x = TensorLayout(
            shape, strides, rng.choice([torch.float16, torch.int64]), torch.device("cpu")
        )
        steps = ([i * s for i in range(n)] for n, s in zip(shape, strides, strict=True))
        size = x.dtype.itemsize
        return x, [sum(at) * size + i for at in itertools.product(*steps) for i in range(size)]

    for _ in range(1000):
        (first, first_bytes), (second, second_bytes) = random_tensor(), random_tensor()
        distance = 2 * rng.randint(-20, 20)
        shared = set(first_bytes) & {at + distance for at in second_bytes}
        assert memory.extent(first) == max(first_bytes) + 1
        assert memory.overlaps_itself(first) == (len(set(first_bytes)) < len(first_bytes))
        assert memory.overlap(first, second, distance) == bool(shared)
