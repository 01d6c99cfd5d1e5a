"""DTensor sharding rules: each rank rotates its own rows, tokens or heads.

Importing this module registers the rules. A rotary layer does that when it first meets a DTensor,
so only a program that calls the operator without a layer, such as an exported one, has to.
"""

import itertools
import math
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from ropecore.errors import TensorError
from ropecore.kernels import ops, reference
from ropecore.kernels.shapes import sequence_length
from ropecore.spec import RotarySpec

__all__: list[str] = []

# In the operator's q and k. Its positions have the axis first, so theirs are one higher.
_BATCH, _TOKEN, _HEAD = range(3)


@register_sharding(ops.rotate)  # type: ignore[untyped-decorator]
def _rules(positions: Any, q: Any, k: Any, spec: str, peak: Any, transpose: bool) -> list[Any]:
    """The (outputs, inputs) placements that need no communication, along one mesh dimension.

    DTensor caches the answer without looking at `spec` or `transpose`, so it depends on neither.
    """
    # The rotation is linear, so it may come before a pending sum.
    whole_rows = (Replicate(), Shard(_HEAD), Partial("sum"), Partial("avg"))
    held = dict.fromkeys((*q.placements, *k.placements))
    by_head = dict.fromkeys([Replicate(), *(p for p in held if p in whole_rows)])
    triples: list[Any] = [(Replicate(), *pair) for pair in itertools.product(by_head, by_head)]
    for dim in (_BATCH, _TOKEN):
        triples.append((_beside(Shard(dim), positions.shape, q.shape), Shard(dim), Shard(dim)))
    # Every rank needs the same peak: it decides the frequencies.
    rest = [None, None if peak is None else Replicate(), None]
    return [([for_q, for_k], [own, for_q, for_k, *rest]) for own, for_q, for_k in triples]


def _beside(placement: Placement, positions_shape: Any, x_shape: Any) -> Placement:
    """How to split the positions so that each rank has those of its own part of q or k."""
    for dim in (_BATCH, _TOKEN):
        if placement == Shard(dim) and positions_shape[dim + 1] == x_shape[dim]:
            return Shard(dim + 1)
    return Replicate()


def check(positions: Tensor, q: Tensor, k: Tensor | None, head_dim: int) -> None:
    """Refuse a call whose tensors, in the layer's own layouts, cannot be rotated where they are."""
    for name, x in (("q", q), ("k", k), ("positions", positions)):
        if x is None or (name == "positions" and not isinstance(x, DTensor)):
            continue
        if not isinstance(x, DTensor) or not isinstance(q, DTensor):
            raise TensorError(
                f"{name} is a plain tensor in a call with DTensors, so nothing says which part of "
                "the whole it is. Wrap it with DTensor.from_local, or pass only local tensors."
            )
        if x.device_mesh != q.device_mesh:
            raise TensorError(
                f"{name} is on {x.device_mesh}, but q is on {q.device_mesh}. Use one mesh."
            )
        if name != "positions" and x.dim() == 2:
            parts = _parts(x, 1)
            if x.shape[1] % (parts * head_dim):
                raise TensorError(
                    f"{name} has {x.shape[1] // head_dim} heads, and its columns are split "
                    f"{parts} ways, which cuts through a head. Replicate {name}, or shard it as "
                    "[T, H, D]."
                )


def check_writable(name: str, x: Any) -> None:
    """Refuse what DTensor cannot copy into."""
    for dim, size in enumerate(x.shape):
        if 0 < size < (parts := _parts(x, dim)):
            raise TensorError(
                f"{name} is {list(x.shape)}, and its dimension {dim} is split {parts} ways. "
                "DTensor cannot write to fewer entries than ranks. Call the layer instead."
            )


def _parts(x: DTensor, dim: int) -> int:
    sizes = zip(x.device_mesh.shape, x.placements, strict=True)
    return math.prod([size for size, placement in sizes if placement.is_shard(dim)])


def rotate(positions: Tensor, q: Any, k: Any, spec: str, needs_peak: bool) -> Any:
    """Call the operator, in its layouts, so that the results are placed as q and k are."""
    positions = replicated(positions, q)
    peak = _peak(positions) if needs_peak else None
    if k is not None and _rows(q) == _rows(k):
        return ops.rotate(_reachable(positions, q), q, k, spec, peak, False)
    # One call has one set of positions, so q and k that hold different tokens each take their own.
    return [
        None
        if x is None
        else ops.rotate(_reachable(positions, x), x, ops.no_heads(x), spec, peak, False)[0]
        for x in (q, k)
    ]


def cos_sin(
    spec: RotarySpec, positions: Any, dtype: torch.dtype, per_pair: bool
) -> tuple[Tensor, Tensor]:
    """cos and sin as DTensors, each rank computing those of its own tokens."""
    first = int(positions.dim() == 3 or (positions.dim() == 2 and spec.num_axes > 1))
    if spec.depends_on_length:
        spec = spec.at_length(sequence_length(_peak(positions).to_local().item()))
    kept = [Shard(dim) for dim in range(first, positions.dim())]
    positions = _moved(positions, [p if p in kept else Replicate() for p in positions.placements])
    placements = [Shard(kept.index(p)) if p in kept else p for p in positions.placements]
    local = reference.cos_sin(spec, positions.to_local(), dtype, per_pair)
    whole = torch.empty((*positions.shape[first:], local[0].shape[-1]), device="meta")
    mesh = positions.device_mesh
    cos, sin = (
        DTensor.from_local(
            x.contiguous(), mesh, placements, shape=whole.shape, stride=whole.stride()
        )
        for x in local
    )
    return cos, sin


def replicated(x: Tensor, like: Any) -> Any:
    """A plain tensor as the DTensor that every rank holds in full. A DTensor stays as it is."""
    if isinstance(x, DTensor):
        return x
    return DTensor.from_local(x, like.device_mesh, [Replicate()] * like.device_mesh.ndim)


def _rows(x: DTensor) -> list[Placement | None]:
    return [p if p.is_shard(_BATCH) or p.is_shard(_TOKEN) else None for p in x.placements]


def _reachable(positions: Any, x: DTensor) -> Any:
    """Gather positions that are split unlike `x`. Otherwise DTensor might move `x` to suit them."""
    wanted = [
        own if own == _beside(placement, positions.shape, x.shape) else Replicate()
        for own, placement in zip(positions.placements, x.placements, strict=True)
    ]
    return _moved(positions, wanted)


def _peak(positions: Any) -> Any:
    """The largest position on any rank. It is reduced here, so that backward need not again."""
    positions = _moved(
        positions, [Replicate() if p.is_partial() else p for p in positions.placements]
    )
    local = positions.to_local().flatten()
    # A rank may hold no token, and -1 stands for a sequence of none.
    largest = torch.cat([local, local.new_full((1,), -1)]).max()
    pending = [p if p.is_replicate() else Partial("max") for p in positions.placements]
    peak = DTensor.from_local(largest, positions.device_mesh, pending)
    return _moved(peak, [Replicate()] * len(pending))


def _moved(x: Any, placements: list[Any]) -> Any:
    return x if tuple(placements) == x.placements else x.redistribute(placements=placements)
