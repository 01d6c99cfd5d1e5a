"""Each model's own step before attention, in bfloat16. The tests compile these for each GPU too."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import ropecore


class Step(NamedTuple):
    call: Callable[[], object]
    bytes: int  # that it must read or write
    pairs: Callable[[], list[tuple[Tensor, Tensor]]]  # calls it: each result, and float64's


class Shape(NamedTuple):
    heads: tuple[int, int, int]
    rope: dict[str, Any]  # the arguments of get_rope
    norm: dict[str, Any] | None = None
    cache: torch.dtype | None = torch.bfloat16

    def step(self, tokens: int, device: torch.device) -> Step:
        rope = ropecore.get_rope(**self.rope)

        def random(*shape: int) -> Tensor:
            return torch.empty(*shape, dtype=torch.bfloat16, device=device).uniform_(-2, 2)

        q, k, v = random(tokens, sum(self.heads), rope.head_dim).split(self.heads, 1)
        positions = torch.randint(100_000, (rope.spec.num_axes, tokens), device=device)
        norm, write, moved = None, None, 2 * (q.nbytes + k.nbytes)
        if self.norm is not None:
            rows = self.heads[:2] if self.norm.get("across_heads") else (1, 1)
            norm = ropecore.QKNorm(*(random(n * rope.head_dim) for n in rows), **self.norm)
        if self.cache is not None:
            caches = torch.zeros(2, *k.shape, dtype=self.cache, device=device)
            write = ropecore.KVWrite(torch.arange(tokens, device=device), caches[0], v, caches[1])
            moved += v.nbytes + caches.nbytes
        call = partial(rope.rotate_, positions, q, k, norm=norm, write=write)

        def pairs() -> list[tuple[Tensor, Tensor]]:
            exact = rope(positions, q.double(), k.double(), norm=norm)  # by the torch kernel
            call()
            cached = [] if write is None else [(write.k_cache, exact[1]), (write.v_cache, v)]
            return [(q, exact[0]), (k, exact[1]), *cached]

        return Step(call, moved, pairs)


def _axes(head_dim: int, *sections: int) -> dict[str, Any]:
    return {"head_dim": head_dim, "rope_scaling": {"mrope_section": list(sections)}}


_ACROSS = {"across_heads": True}
# The kernels were tuned on the first.
SHAPES = {
    "Qwen3": Shape((32, 8, 8), {"head_dim": 128}, {}),
    "Phi-3": Shape((32, 32, 32), {"head_dim": 96}),
    "Cohere": Shape((64, 8, 8), {"head_dim": 128, "pairing": "adjacent"}, {"kind": "layer"}),
    "Tower of 72": Shape((16, 16, 0), _axes(72, 18, 18), cache=None),
    "Tower of 80": Shape((16, 16, 0), _axes(80, 20, 20), cache=None),
    "float8 cache": Shape((32, 8, 8), {"head_dim": 128}, {}, torch.float8_e4m3fn),
    "Wan": Shape((40, 40, 0), {**_axes(128, 22, 21, 21), "pairing": "adjacent"}, _ACROSS, None),
    "MiniMax": Shape((48, 8, 8), {"head_dim": 128, "rotary_dim": 64}, _ACROSS),
}
