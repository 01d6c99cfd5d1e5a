"""The sliding window in docs/serving.md, after 1,000 steps in bfloat16, beside float64."""

import re
from pathlib import Path

import torch

import ropecore

PAGE = Path(__file__).parents[2] / "docs" / "serving.md"
STEPS, HEADS, SIZE = 1000, 2, 64
ROPE = ropecore.get_rope(head_dim=SIZE)


def exactly(positions, x):
    angles = positions[:, None, None] * 1e4 ** -(torch.arange(0, SIZE, 2).double() / SIZE)
    turned = torch.complex(*x.double().chunk(2, -1)) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], -1)


def error(q, keys, want):
    scores = torch.einsum("hd,thd->th", q.double(), keys.double())
    return ((scores - want).norm() / want.norm()).item()


def test_the_window_stays_as_exact_as_one_rotation_and_shifting_it_does_not():
    (code,) = re.findall(r"```python\n(class SinkWindow(?s:.*?))```", PAGE.read_text())
    exec(code, namespace := {"torch": torch, "ropecore": ropecore})
    sinks, width = 4, 1024
    size, total = sinks + width, sinks + width + STEPS
    generator = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(3, total, HEADS, SIZE, generator=generator).bfloat16()

    window = namespace["SinkWindow"](ROPE, sinks, width, HEADS, torch.bfloat16)
    for i in range(total):
        last_q, keys, values = window.step(*(x[i : i + 1].clone() for x in (q, k, v)))

    # The meaning of such a cache: the tokens that it keeps, at the positions 0, 1, 2...
    kept, places = (
        torch.cat([torch.arange(sinks), torch.arange(total - width, total)]),
        torch.arange(size),
    )
    exact_q = exactly(places[-1:], q[-1:])[0]
    want = torch.einsum("hd,thd->th", exact_q, exactly(places, k[kept]))
    slots = torch.where(kept < sinks, kept, sinks + (kept - sinks) % width)
    assert torch.equal(values[slots], v[kept])
    assert error(last_q[0], keys[slots], want) < 0.003
    assert error(last_q[0], keys[:sinks], want[:sinks]) < 0.005

    shifted = ROPE(places, k[:size])[0]
    for i in range(size, total):
        shifted[sinks:-1] = shifted[sinks + 1 :].clone()
        ROPE.shift_(places[sinks + 1 :], places[sinks:-1], shifted[sinks:-1])
        shifted[-1:] = ROPE(places[-1:], k[i : i + 1])[0]
    assert error(exact_q, shifted, want) > 0.1
