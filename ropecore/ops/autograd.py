"""Calls that return new tensors, and their derivatives.

Plain tensors go straight to a kernel, even under autograd: torch's dispatcher costs more than
rotating a token. All others go through an operator.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from ropecore.errors import RopeError, TensorError
from ropecore.kernels import launch_cache
from ropecore.kernels.operands import Operands, Options
from ropecore.kernels.shapes import check_are_tensors, check_call
from ropecore.ops import decomposed, operators, reshaping, torch_private
from ropecore.ops.operators import is_sharded
from ropecore.spec import RotarySpec, decode

POSITIONS_TRACKED = "positions require a gradient, which is not computed. Detach them."


def is_plain(values: Iterable[Any]) -> bool:
    """Whether a kernel may take these tensors without torch's dispatcher."""
    if not torch_private.unwatched():
        return False
    for x in values:
        if x is not None and not (
            type(x) in launch_cache.PLAIN_TYPES and torch_private.holds_its_values(x)
        ):
            return False
    return True


def is_tracked(x: Tensor | None) -> bool:
    """Whether backward or forward mode follows `x`."""
    if x is None:
        return False
    if x.requires_grad and torch.is_grad_enabled():
        return True
    # A compiled graph enters forward mode's one level without telling Python.
    may_be_dual = torch_private.in_dual_level() or torch_private.in_transform()
    return (
        may_be_dual and not is_sharded(x) and forward_ad.unpack_dual(x, level=0).tangent is not None
    )


def outputs(spec: RotarySpec, options: Options, x: Operands) -> Any:
    """The rotated, and perhaps normalised, q and k, in the caller's layout."""
    if x.k is None:
        x = x._replace(k_weight=None, k_bias=None)
    if x.q is not None and is_plain(x):
        return _with_derivatives(partial(launch_cache.with_outputs, options, x), spec, options, x)
    check_are_tensors(x)
    check_call(spec, x, options.heads_first)
    if x.positions.requires_grad and torch.is_grad_enabled():
        raise TensorError(POSITIONS_TRACKED)
    sharded = any([is_sharded(each) for each in x])  # noqa: C419  (a compiler needs the list)
    if sharded:
        from ropecore.ops import sharding

        sharding.check(x, spec.head_dim)
    y = reshaping.to_operator_layout(spec, x, options.heads_first)
    own = options._replace(heads_first=False)
    if sharded:
        q, k = sharding.outputs(spec, own, y, outputs)
    else:
        q, k = _by_operator(spec, own, y)
    return reshaping.like(x.q, q, options.heads_first), reshaping.like(x.k, k, options.heads_first)


def _by_operator(spec: RotarySpec, options: Options, x: Operands) -> Any:
    if torch.onnx.is_in_onnx_export():
        if spec.depends_on_length:
            raise RopeError("ONNX needs fixed frequencies. Pass fixed_length to load or get_rope.")
        return decomposed.outputs_for_onnx(spec, options, x)
    if is_compiling() and torch_private.in_dual_level() and not torch_private.in_transform():
        if forward_ad.unpack_dual(x.positions).tangent is not None:
            raise TensorError(POSITIONS_TRACKED)
        return decomposed.outputs_of_duals(options, x)
    if options.norm is None:
        return operators.rotate(x.positions, x.q, x.k, options.spec, x.peak, options.transpose)
    return operators.norm_rotate(*operators.norm_rotate_arguments(options, x))


def _gradients(spec: RotarySpec, options: Options, x: Operands) -> list[Tensor | None]:
    """Those of q, k and the norm's four parameters."""
    if is_plain(x) and not torch.is_grad_enabled():
        return launch_cache.gradients(options, x)
    y = reshaping.to_operator_layout(spec, x, options.heads_first)
    arguments = operators.norm_rotate_arguments(options, y)
    q, k, *rest = operators.norm_rotate_backward(y.q_grad, y.k_grad, *arguments)
    return [
        reshaping.like(x.q, q, options.heads_first),
        reshaping.like(x.k, k, options.heads_first),
        *[None if each is None else grad for each, grad in zip(x.parameters, rest, strict=True)],
    ]


def _with_derivatives(
    run: Callable[[], Any], spec: RotarySpec, options: Options, x: Operands
) -> Any:
    if is_tracked(x.positions):
        raise TensorError(POSITIONS_TRACKED)
    tracked = (
        is_tracked(x.q) or is_tracked(x.q_weight) or is_tracked(x.q_bias),
        is_tracked(x.k) or is_tracked(x.k_weight) or is_tracked(x.k_bias),
    )
    if not any(tracked):
        return run()
    return _Derivatives.apply(
        (run, spec, options, tracked), x.positions, x.peak, x.q, x.k, *x.parameters
    )


class _Derivatives(torch_private.SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, call: Any, positions: Tensor, peak: Tensor | None, *inputs: Any) -> Any:
        run, ctx.spec, ctx.options, ctx.tracked = call
        # A rotation is linear, so only a norm's backward needs the inputs.
        ctx.save_for_backward(positions, peak, *(inputs if ctx.options.norm else ()))
        ctx.save_for_forward(positions, peak)
        outs = run()
        # A frozen k, such as one in a cache, must not join the graph because q has.
        for out, tracked in zip(outs, ctx.tracked, strict=True):
            if not tracked and out is not None:
                ctx.mark_non_differentiable(out)
        return outs

    @staticmethod
    def backward(ctx: Any, q_grad: Tensor, k_grad: Tensor | None) -> tuple[Tensor | None, ...]:
        positions, peak, *inputs = ctx.saved_tensors
        if inputs:
            x = Operands(positions, inputs[0], inputs[1], peak=peak, q_grad=q_grad, k_grad=k_grad)
            x = x.with_parameters(inputs[2:])
            return None, None, None, *_gradients(ctx.spec, ctx.options, x)
        if is_sharded(positions):  # For an unused output, autograd makes plain zeros.
            from ropecore.ops.sharding import replicated

            q_grad, k_grad = replicated(q_grad, positions), replicated(k_grad, positions)
            grads = operators.rotate(
                positions, q_grad, k_grad, ctx.options.spec, peak, not ctx.options.transpose
            )
        else:
            # The transpose, not the negated angle: a pair's channels may have different angles.
            options = ctx.options._replace(transpose=not ctx.options.transpose)
            grads = outputs(ctx.spec, options, Operands(positions, q_grad, k_grad, peak=peak))
        return None, None, None, *grads, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Only `rotate` gets here: forward mode takes a norm apart."""
        (positions, peak), (q, k) = ctx.saved_tensors, tangents[3:5]
        # Forward mode is off in here, and an outer level of it has to see this call.
        with torch_private.forward_mode(True):
            outs = operators.rotate(positions, q, k, ctx.options.spec, peak, ctx.options.transpose)
        return tuple(x if on else None for x, on in zip(outs, ctx.tracked, strict=True))


def _register(
    operator: Any,
    to_call: Callable[..., tuple[Options, Operands]],
    decomposition: Callable[[Options, Operands], Any] | None = None,
) -> None:
    """Give an operator its autograd kernel.

    `torch.library.register_autograd` will not do: it drops forward-mode tangents without a word,
    and fails under torch.func. This kernel works a level at a time, as torch's own do.
    """

    def kernel(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        options, x = to_call(*arguments)
        if decomposition and (
            torch_private.in_transform()
            or torch_private.in_dual_level()
            or is_sharded(x.q)
            or (x.q_grad is not None and any(map(is_tracked, x)))
        ):
            return decomposition(options, x)
        run = torch_private.below_autograd(operator, keys, *arguments)
        with torch_private.enable_single_level_autograd_function():
            return _with_derivatives(run, decode(options.spec), options, x)

    operators.LIBRARY.impl(operator, kernel, "Autograd", with_keyset=True)


_register(operators.rotate, operators.rotate_call)
_register(operators.norm_rotate, operators.norm_rotate_call, decomposed.outputs)
_register(operators.norm_rotate_backward, operators.backward_call, decomposed.gradients)
