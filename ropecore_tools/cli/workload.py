"""One layer's step on random data: as ropecore runs it, in plain torch, and in float64."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ropecore import AttentionSpec, KVWrite, QKNorm, Rotary

CHECKED_AT_ONCE = 256  # tokens, so that float64 needs little memory
FLOAT32_ARITHMETIC = 1e-5  # the error that it may add to that of rounding the result


class Shape(NamedTuple):
    """The heads of a fused qkv. With a `v_dim` of 0, there is no v and no cache."""

    q_heads: int
    kv_heads: int
    v_dim: int


class _Pairs(NamedTuple):
    offset: int
    blocks: int  # Adjacent pairs are half pairs in blocks of one.


class Workload:
    """The inputs of one step, and the calls that take them."""

    def __init__(
        self,
        step: AttentionSpec,
        shape: Shape,
        tokens: int,
        dtype: torch.dtype,
        device: torch.device,
        length: int = 32768,
        cache_dtype: torch.dtype | None = None,
    ) -> None:
        seeded = torch.Generator().manual_seed(0)

        def random(*size: int) -> Tensor:
            return torch.empty(size, dtype=dtype).uniform_(-2, 2, generator=seeded).to(device)

        self.step, spec = step, step.rotary.spec
        sizes = step.head_dim, step.head_dim, shape.v_dim
        heads = shape.q_heads, shape.kv_heads, shape.kv_heads
        widths = [count * size for count, size in zip(heads, sizes, strict=True)]
        self.qkv = random(tokens, sum(widths))
        parts = zip(self.qkv.split(widths, 1), heads, sizes, strict=True)
        self.q, self.k, self.v = (x.unflatten(1, (count, size)) for x, count, size in parts)
        self.positions = torch.randint(length, (spec.num_axes, tokens), generator=seeded).to(device)
        self.lengths = (
            self.positions.new_full((tokens,), length) if spec.depends_on_length else None
        )
        shapes = {  # Weights by head follow this shape's heads, which may be one rank's.
            name: size if size == (step.head_dim,) else (heads[name[0] == "k"], step.head_dim)
            for name, size in step.shapes.items()
        }
        parameters = {name: random(*size) for name, size in shapes.items()}
        self.norm = replace(step, shapes=shapes).qk_norm(**parameters)
        self.caches = [x.new_zeros(x.shape, dtype=cache_dtype) for x in (self.k, self.v)]
        self.write = None
        if shape.v_dim:
            slots, (k_cache, v_cache) = torch.arange(tokens, device=device).roll(1), self.caches
            self.write = KVWrite(slots, k_cache, self.v, v_cache, v_norm_eps=step.v_norm_eps)
        blocks = len(spec.inv_freq) if spec.pairing == "adjacent" else spec.blocks
        self._pairs = _Pairs(spec.offset, blocks)
        positions = self.positions.cpu()[:, None]
        exact = Rotary(spec.at_length(length)).cos_sin(positions, dtype=torch.float64)
        self._cos_sin = torch.stack(exact)[:, 0, :, None]

    @property
    def bytes_moved(self) -> int:
        """All that the step must read and write."""
        stored = sum(x.nbytes for x in (self.v, *self.caches)) if self.write else 0
        return int(2 * (self.q.nbytes + self.k.nbytes) + stored)

    def fused(self) -> None:
        rope, norm, write = self.step.rotary, self.norm, self.write
        rope.rotate_(self.positions, self.q, self.k, norm=norm, write=write, lengths=self.lengths)

    def in_torch(self, compiled: bool) -> Callable[[], object]:
        """The same step, which gets its cos and sin for free."""
        step = torch.compile(_step, dynamic=False, fullgraph=True) if compiled else _step
        cos, sin = self._cos_sin.to(self.q.dtype).to(self.q.device)
        return lambda: step(self.q, self.k, cos, sin, self._pairs, self.norm, self.write)

    def check(self) -> tuple[float, float]:
        """Run the step. Return its largest error, as a share of its head's largest value in
        float64, and the most that rounding once explains."""
        inputs = [x.to("cpu", copy=True) for x in (self.q, self.k, self.v)]
        self.fused()
        results, sources = [self.q, self.k], [0, 1]
        if self.write:
            results += [cache[self.write.slots] for cache in self.caches]
            sources += [1, 2]
        wide = {name: getattr(self.norm, name).cpu().double() for name in self.step.shapes}
        norm = self.norm and self.norm._replace(**wide)
        errors = []
        for start in range(0, len(self.q), CHECKED_AT_ONCE):
            some = slice(start, start + CHECKED_AT_ONCE)
            q, k, v = (x[some].double() for x in inputs)
            cos, sin = self._cos_sin[:, some]
            exact = _step(q, k, cos, sin, self._pairs, norm, None)
            exact += (_normalized_v(v, self.step.v_norm_eps),)
            for got, source in zip(results, sources, strict=True):
                error = (got[some].cpu().double() - exact[source]).abs().amax(-1)
                errors.append((error / exact[source].abs().amax(-1).clamp(min=1e-30)).max())
        coarsest = max(torch.finfo(x.dtype).eps for x in results)
        return torch.stack(errors).max().item(), coarsest / 2 + FLOAT32_ARITHMETIC

    def settle(self) -> None:
        """Make the norm's weights neutral. Applied over and over, others lead to subnormals."""
        for name in self.step.shapes:
            getattr(self.norm, name).fill_(1 - self.step.weight_offset if "weight" in name else 0)


def _step(
    q: Tensor,
    k: Tensor,
    cos: Tensor,
    sin: Tensor,
    pairs: _Pairs,
    norm: QKNorm | None,
    write: KVWrite | None,
) -> tuple[Tensor, ...]:
    results = []
    for side, x in (("q", q), ("k", k)):
        own = norm if norm and norm.only in (None, side) else None
        if own and not own.after_rotation:
            x = _normalized(x, own, side)
        x = _turned(x, cos, sin, pairs)
        results.append(_normalized(x, own, side) if own and own.after_rotation else x)
    if write and write.v is not None and write.v_cache is not None:
        write.k_cache[write.slots] = results[1]
        write.v_cache[write.slots] = _normalized_v(write.v, write.v_norm_eps)
    return tuple(results)


def _turned(x: Tensor, cos: Tensor, sin: Tensor, pairs: _Pairs) -> Tensor:
    start, stop = pairs.offset, pairs.offset + cos.shape[-1]
    rotated = x[..., start:stop]
    first, second = rotated.unflatten(-1, (pairs.blocks, -1)).chunk(2, -1)
    rotated = rotated * cos + torch.cat([-second, first], -1).flatten(-2) * sin
    is_whole = stop - start == x.shape[-1]
    return rotated if is_whole else torch.cat([x[..., :start], rotated, x[..., stop:]], -1)


def _normalized(x: Tensor, norm: QKNorm, side: str) -> Tensor:
    weight, bias = (norm.q_weight, norm.q_bias) if side == "q" else (norm.k_weight, norm.k_bias)
    function = (
        torch.nn.functional.rms_norm if norm.kind == "rms" else torch.nn.functional.layer_norm
    )
    x = function(x, x.shape[1 if norm.across_heads else 2 :], eps=norm.eps)
    x = x if weight is None else x * (weight + norm.weight_offset)
    return x if bias is None else x + bias


def _normalized_v(v: Tensor, eps: float | None) -> Tensor:
    return v if eps is None else _normalized(v, QKNorm(eps=eps), "v")
