"""Between the layer's layouts and the one that the functional operators take."""

from torch import Tensor

from ropecore.kernels.operands import Operands
from ropecore.ops.operators import is_sharded, no_heads
from ropecore.spec import RotarySpec


def to_operator_layout(spec: RotarySpec, operands: Operands, heads_first: bool) -> Operands:
    positions, q, peak = operands.positions, operands.q, operands.peak
    if positions.dim() < max(q.dim() - 1, 2):
        positions = positions.unsqueeze(0)
    while positions.dim() < 3:
        positions = positions.unsqueeze(1)
    lengths = operands.lengths if spec.depends_on_length else None
    if lengths is not None:
        lengths = lengths.unsqueeze(0) if lengths.dim() == 1 else lengths
    elif peak is None and spec.depends_on_length and positions.numel() > 0 and not is_sharded(q):
        peak = positions.max()

    def pair(q: Tensor | None, k: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        if q is None:
            return None, None
        q = _to_4d(q, spec.head_dim, heads_first)
        return q, no_heads(q) if k is None else _to_4d(k, spec.head_dim, heads_first)

    (q, k), (q_grad, k_grad) = pair(q, operands.k), pair(operands.q_grad, operands.k_grad)
    return operands._replace(
        positions=positions, q=q, k=k, lengths=lengths, peak=peak, q_grad=q_grad, k_grad=k_grad
    )


def like(x: Tensor | None, out: Tensor, heads_first: bool) -> Tensor | None:
    """An operator's result, in the layout of the caller's `x`."""
    if x is None:
        return None
    if heads_first:
        out = out.transpose(1, 2)
    if x.dim() < 4:
        out = out.squeeze(0)
    return out.flatten(1) if x.dim() == 2 else out


def _to_4d(x: Tensor, head_dim: int, heads_first: bool) -> Tensor:
    if x.dim() == 2:
        x = x.unflatten(1, (x.shape[1] // head_dim, head_dim))
    if x.dim() == 3:
        x = x.unsqueeze(0)
    return x.transpose(1, 2) if heads_first else x
