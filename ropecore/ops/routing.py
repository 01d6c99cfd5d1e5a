"""The layer's calls. One that repeats an earlier call goes straight to its kernel.

That path costs about as much as rotating a token, so it builds the records as bare tuples.
"""

from typing import Any

from torch import Tensor, empty_like, is_grad_enabled

from ropecore.errors import RopeError, TensorError, show
from ropecore.kernels.launch_cache import repeat
from ropecore.kernels.operands import Operands, Options
from ropecore.kernels.options import KVWrite, QKNorm
from ropecore.kernels.shapes import checked_norm
from ropecore.ops import autograd, in_place
from ropecore.ops.torch_private import increment_version, unwatched
from ropecore.spec import RotarySpec, has_one_angle_per_pair

_NO_PARAMETERS = (None,) * 4


def rotate(
    spec: RotarySpec,
    text: str,
    positions: Tensor,
    q: Tensor,
    k: Tensor | None,
    heads_first: bool,
    norm: QKNorm | None,
) -> tuple[Tensor, Tensor | None]:
    parameters, norm_options = ((), None) if norm is None else _split(norm)
    if unwatched() and type(q) is Tensor and (k is None or type(k) is Tensor):
        grad_enabled = is_grad_enabled()
        if not (grad_enabled and q.requires_grad):
            q_out, k_out = empty_like(q), None if k is None else empty_like(k)
            operands = (positions, q, k, q_out, k_out, *parameters)
            if repeat((text, heads_first, norm_options, False), operands, grad_enabled):
                return q_out, k_out
            del q_out, k_out, operands
    options = Options(text, bool(heads_first), norm_options and checked_norm(norm_options))
    q_out, k_out = autograd.outputs(
        spec, options, Operands(positions, q, k, None, None, *parameters)
    )
    return q_out, k_out


def rotate_(
    spec: RotarySpec,
    text: str,
    positions: Tensor,
    q: Tensor,
    k: Tensor | None,
    heads_first: bool,
    norm: QKNorm | None,
    write: KVWrite | None,
) -> None:
    operands: tuple[Any, ...]
    written: tuple[Any, ...] = (q,) if k is None else (q, k)
    parameters, norm_options = (_NO_PARAMETERS, None) if norm is None else _split(norm)
    if write is None:
        operands = (positions, q, k) if norm is None else (positions, q, k, None, None, *parameters)
    elif not isinstance(write, KVWrite):
        raise TensorError(f"write is {show(write)}; it must be a ropecore.KVWrite.")
    elif write.slots is None:
        raise TensorError("slots is None, but a cache write needs it.")
    else:
        operands = (positions, q, k, None, None) + parameters + write  # noqa: RUF005  (faster)
        written += (write.k_cache,) if write.v_cache is None else (write.k_cache, write.v_cache)
    if unwatched() and repeat(
        (text, heads_first, norm_options, False), operands, is_grad_enabled()
    ):
        increment_version(written)
        return
    options = Options(text, bool(heads_first), norm_options and checked_norm(norm_options))
    in_place.update(spec, options, Operands(*operands))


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
    if slots is not None and heads_first:
        raise TensorError("With slots, pass a heads-first cache transposed, and drop heads_first.")
    operands = Operands(new_positions, None, k, slots=slots, old_positions=old_positions)
    in_place.update(spec, Options(unscaled_text, bool(heads_first)), operands)


def _split(norm: QKNorm) -> tuple[tuple[Any, ...], Any]:
    """A norm's four parameters, and its fields in the order of `Norm`."""
    if not isinstance(norm, QKNorm):
        raise TensorError(f"norm is {show(norm)}; it must be a ropecore.QKNorm.")
    q_weight, k_weight, eps, kind, q_bias, k_bias, offset, across_heads, after_rotation = norm
    return (q_weight, k_weight, q_bias, k_bias), (eps, kind, offset, across_heads, after_rotation)
