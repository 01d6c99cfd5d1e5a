"""The layer's calls. One that repeats an earlier call goes straight to its kernel.

That path costs about as much as rotating a token, so it builds the records as bare tuples.
"""

from typing import Any

from torch import Tensor, empty_like, is_grad_enabled
from torch.compiler import is_compiling, is_exporting

from ropecore.errors import RopeError, TensorError, show
from ropecore.kernels.launch_cache import repeat
from ropecore.kernels.operands import PARAMETERS, Operands, Options
from ropecore.kernels.options import KVWrite, QKNorm
from ropecore.kernels.shapes import check_is_tensor, checked_flag, checked_norm
from ropecore.ops import autograd, in_place
from ropecore.ops.torch_private import increment_version, unwatched
from ropecore.spec import RotarySpec, has_one_angle_per_pair

_NO_OUT = (None, None)
_NO_PARAMETERS = (None,) * len(PARAMETERS)
_NO_WRITE = (None,) * len(KVWrite._fields)


def rotate(
    spec: RotarySpec,
    text: str,
    positions: Tensor,
    q: Tensor,
    k: Tensor | None,
    heads_first: bool,
    norm: QKNorm | None,
    lengths: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    rest, norm_options = ((), None) if norm is None else _split(norm)
    if lengths is not None:
        rest = (*(rest or _NO_PARAMETERS), *_NO_WRITE, None, lengths)
    if unwatched() and type(q) is Tensor and (k is None or type(k) is Tensor):
        grad_enabled = is_grad_enabled()
        if not (grad_enabled and q.requires_grad):
            q_out, k_out = empty_like(q), None if k is None else empty_like(k)
            operands = (positions, q, k, q_out, k_out, *rest)
            if repeat((text, heads_first, norm_options, False), operands, grad_enabled):
                return q_out, k_out
            del q_out, k_out, operands
    x = Operands(positions, q, k, None, None, *rest)
    q_out, k_out = autograd.outputs(spec, _options(spec, text, heads_first, norm_options, x), x)
    return q_out, k_out


def checked_out(out: Any, q: Tensor, k: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The caller's outputs, or new ones."""
    if out is None:
        check_is_tensor("q", q)
        return empty_like(q), empty_like(k) if isinstance(k, Tensor) else None
    if not (isinstance(out, (tuple, list)) and len(out) == 2 and out[0] is not None):
        raise TensorError("out must be a pair, (q_out, k_out), of which only k_out may be None.")
    return out[0], out[1]


def update(
    spec: RotarySpec,
    text: str,
    positions: Tensor,
    q: Tensor,
    k: Tensor | None,
    heads_first: bool,
    norm: QKNorm | None,
    write: KVWrite | None,
    lengths: Tensor | None,
    out: tuple[Tensor, Tensor | None] | None = None,
    q_scale: float | Tensor | None = None,
) -> None:
    """Rotate in place, or into `out`."""
    parameters, norm_options = (_NO_PARAMETERS, None) if norm is None else _split(norm)
    written: tuple[Any, ...] = (q,) if k is None else (q, k)
    if out is not None:
        written = out[:1] if out[1] is None else out
    stored: tuple[Any, ...] = _NO_WRITE
    if write is not None:
        if not isinstance(write, KVWrite):
            raise TensorError(f"write is {show(write)}; it must be a ropecore.KVWrite.")
        if write.slots is None:
            raise TensorError("slots is None, but a cache write needs it.")
        stored = write[:]  # Dynamo cannot add a named tuple before torch 2.13.
        written += (write.k_cache,) if write.v_cache is None else (write.k_cache, write.v_cache)
    operands: tuple[Any, ...] = (positions, q, k)
    if out is not None or lengths is not None:
        operands += (*(out or _NO_OUT), *parameters, *stored, q_scale, lengths)
    elif write is not None:
        operands += _NO_OUT + parameters + stored
    elif norm is not None:
        operands += _NO_OUT + parameters
    if unwatched() and repeat(
        (text, heads_first, norm_options, False), operands, is_grad_enabled()
    ):
        increment_version(written)
        return
    x = Operands(*operands)
    in_place.update(spec, _options(spec, text, heads_first, norm_options, x), x)


def shift_(
    spec: RotarySpec,
    unscaled_text: str,
    old_positions: Tensor,
    new_positions: Tensor,
    k: Tensor,
    slots: Tensor | None,
    heads_first: bool,
) -> None:
    if spec.depends_on_length:
        raise RopeError(
            "This layer's frequencies follow the length, so it cannot know those of the cached "
            "keys. Pass fixed_length to load or get_rope."
        )
    if not has_one_angle_per_pair(spec):
        raise RopeError(
            "The two channels of a pair have different angles here, so angles do not add up and "
            "keys cannot be shifted. Rotate them afresh from an unrotated copy."
        )
    if old_positions is None:
        raise TensorError("old_positions is None; it must be a tensor.")
    if slots is not None and checked_flag("heads_first", heads_first):
        raise TensorError("With slots, pass a heads-first cache transposed, and drop heads_first.")
    operands = Operands(new_positions, None, k, slots=slots, old_positions=old_positions)
    in_place.update(spec, _options(spec, unscaled_text, heads_first, None, operands), operands)


def _options(spec: RotarySpec, text: str, heads_first: Any, norm: Any, x: Operands) -> Options:
    """A call's options, unless it leaves open which result the caller wants."""
    if spec.depends_on_length and x.k_cache is not None and x.lengths is None:
        raise TensorError(
            "This layer's frequencies follow the largest position of each call, so cached keys "
            "would depend on the other requests in their batch. Pass lengths=, the length of each "
            "token's own sequence, or pass fixed_length to load or get_rope."
        )
    axes = spec.num_axes
    rows, rank = (x.q, 4) if x.old_positions is None else (x.k, 4)
    if x.old_positions is not None and x.slots is not None:
        rows, rank = x.slots, 2
    for positions in (x.positions, x.old_positions) if axes > 1 else ():
        if _has_rows(positions, 2, axes) and _has_rows(rows, rank, axes):
            raise TensorError(
                f"positions are [{axes}, T], and there are {axes} sequences as well as {axes} "
                f"axes. Pass [1, {axes}, T] for the sequences, or [{axes}, 1, T] for the axes."
            )
    return Options(text, checked_flag("heads_first", heads_first), norm and checked_norm(norm))


def _has_rows(x: Any, rank: int, count: int) -> bool:
    if not isinstance(x, Tensor) or x.is_nested or x.dim() != rank:
        return False
    if not is_compiling():
        return x.shape[0] == count
    from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

    # A size that is declared to vary is a batch, and a guard on it would fail the export.
    return (statically_known_true if is_exporting() else guard_or_false)(x.shape[0] == count)


def _split(norm: QKNorm) -> tuple[tuple[Any, ...], Any]:
    """A norm's four parameters, and its fields in the order of `Norm`."""
    if not isinstance(norm, QKNorm):
        raise TensorError(f"norm is {show(norm)}; it must be a ropecore.QKNorm.")
    q_weight, k_weight, eps, kind, q_bias, k_bias, offset, across_heads, after, only = norm
    return (q_weight, k_weight, q_bias, k_bias), (eps, kind, offset, across_heads, after, only)
