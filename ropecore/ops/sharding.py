"""DTensors: each rank rotates its own rows, tokens or heads."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from ropecore.errors import TensorError
from ropecore.kernels.operands import Operands, Options
from ropecore.kernels.shapes import sequence_length
from ropecore.ops import operators
from ropecore.spec import RotarySpec

# In the operator's q and k. Its positions have the axis first, so theirs are one higher.
_BATCH, _TOKEN, _HEAD = range(3)


@register_sharding(operators.FUNCTIONAL[0][0].op)  # type: ignore[untyped-decorator]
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


def check(operands: Operands, head_dim: int) -> None:
    """Refuse a call whose tensors, in the layer's own layouts, cannot be rotated where they are."""
    q = operands.q
    for name, x in operands.present():
        if name not in ("q", "k") and not isinstance(x, DTensor):
            continue
        if not isinstance(x, DTensor) or not isinstance(q, DTensor):
            raise TensorError(
                f"{'q' if isinstance(x, DTensor) else name} is a plain tensor in a call with "
                "DTensors, so nothing says which part of the whole it is. Wrap it with "
                "DTensor.from_local, or pass only local tensors."
            )
        if x.device_mesh != q.device_mesh:
            raise TensorError(
                f"{name} is on {x.device_mesh}, but q is on {q.device_mesh}. Use one mesh."
            )
        if name in ("q", "k") and x.dim() == 2:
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


def outputs(spec: RotarySpec, options: Options, x: Operands, local: Callable[..., Any]) -> Any:
    """The results, in the operators' layout, placed as q and k are. `local` takes plain tensors."""
    positions, q, k = replicated(x.positions, x.q), x.q, x.k
    follows_peak = spec.depends_on_length and x.lengths is None and positions.numel() > 0
    peak = _peak(positions) if follows_peak else None
    by_rule = options.norm is None and x.lengths is None

    def rotate(q: Any, k: Any) -> Any:
        return operators.functional(options, Operands(_reachable(positions, q), q, k, peak=peak))

    def alone(y: Any, weight: Any, bias: Any) -> Any:
        if y.shape[_HEAD] == 0:
            return y
        if by_rule:
            return rotate(y, operators.no_heads(y))[0]
        operands = Operands(
            positions, y, q_weight=weight, q_bias=bias, lengths=x.lengths, peak=peak
        )
        return _locally(spec, options, operands, local)

    # One call has one set of positions, so q and k that hold different tokens each take their own.
    if by_rule and k.shape[_HEAD] > 0 and _rows(q) == _rows(k):
        return rotate(q, k)
    return alone(q, x.q_weight, x.q_bias), alone(k, x.k_weight, x.k_bias)


def _locally(spec: RotarySpec, options: Options, x: Operands, local: Callable[..., Any]) -> Any:
    """A norm is not linear, so pending sums come first, and a statistic's values share a rank."""
    across_heads = options.norm and options.norm.across_heads
    kept = [Shard(dim) for dim in range(_HEAD if across_heads else _HEAD + 1)]
    placements = [p if p in kept else Replicate() for p in x.q.placements]
    q = _moved(x.q, placements)
    whole: list[Any] = [Replicate()] * len(placements)

    def parameter(value: Any) -> Any:
        if value is None:
            return None
        value, wanted = _moved(replicated(value, q), whole), whole
        if value.numel() != spec.head_dim:
            wanted = [Shard(0) if p.is_shard(_HEAD) else Replicate() for p in placements]
            value = _moved(value.reshape(-1, spec.head_dim), wanted)
        # Where q is split and the parameter is not, each rank finds a part of its gradient.
        pairs = zip(wanted, placements, strict=True)
        parts = [Partial() if own.is_replicate() and p.is_shard() else own for own, p in pairs]
        return value.to_local(grad_placements=parts)

    def beside_q(value: Any) -> Any:
        value = replicated(value, q)
        return _moved(value, [_beside(p, value.shape, q.shape) for p in placements]).to_local()

    own = Operands(beside_q(x.positions), q.to_local(), q_weight=parameter(x.q_weight))
    own = own._replace(
        q_bias=parameter(x.q_bias),
        lengths=None if x.lengths is None else beside_q(x.lengths[None])[0],
        peak=None if x.peak is None else x.peak.to_local(),
    )
    out = _from_local(local(spec, options, own)[0], q, placements, q.shape)
    return _moved(out, [Replicate() if p.is_partial() else p for p in x.q.placements])


def _from_local(x: Tensor, like: Any, placements: list[Any], shape: Any) -> Any:
    strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    return DTensor.from_local(
        x.contiguous(), like.device_mesh, placements, shape=torch.Size(shape), stride=strides
    )


def cos_sin(spec: RotarySpec, positions: Any, local: Callable[..., Any]) -> tuple[Tensor, Tensor]:
    """cos and sin as DTensors, each rank computing those of its own tokens."""
    first = int(positions.dim() == 3 or (positions.dim() == 2 and spec.num_axes > 1))
    if spec.depends_on_length:
        spec = spec.at_length(sequence_length(_peak(positions).to_local().item()))
    kept = [Shard(dim) for dim in range(first, positions.dim())]
    positions = _moved(positions, [p if p in kept else Replicate() for p in positions.placements])
    placements = [Shard(kept.index(p)) if p in kept else p for p in positions.placements]
    cos, sin = (
        _from_local(x, positions, placements, (*positions.shape[first:], x.shape[-1]))
        for x in local(spec, positions.to_local())
    )
    return cos, sin


def replicated(x: Any, like: Any) -> Any:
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
