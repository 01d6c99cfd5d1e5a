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
from ropecore.kernels.operands import Norm, Operands, Options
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
    only = options.norm and options.norm.only
    if x.q is not None and is_plain(x) and not (only and any(map(is_tracked, x))):
        return _with_derivatives(partial(launch_cache.with_outputs, options, x), spec, options, x)
    check_are_tensors(x)
    check_call(spec, x, options)
    if only:
        return _side_by_side(spec, options, x)
    if x.k is None:
        x = x._replace(k_weight=None, k_bias=None)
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


def _side_by_side(spec: RotarySpec, options: Options, x: Operands) -> Any:
    """A norm on one side as two calls. The other side then saves nothing for its backward pass."""
    assert options.norm is not None
    results = []
    for side, y, weight, bias in zip("qk", x[1:3], x[5:7], x[7:9], strict=True):
        norm = Norm(*options.norm[:-1]) if side == options.norm.only else None
        own = Operands(x.positions, y, q_weight=weight, q_bias=bias, lengths=x.lengths)
        results.append(y if y is None else outputs(spec, options._replace(norm=norm), own)[0])
    return results[0], results[1]


def _by_operator(spec: RotarySpec, options: Options, x: Operands) -> Any:
    if torch.onnx.is_in_onnx_export():
        if spec.depends_on_length:
            raise RopeError("ONNX needs fixed frequencies. Pass fixed_length to load or get_rope.")
        return decomposed.outputs_for_onnx(spec, options, x)
    if is_compiling() and torch_private.in_dual_level() and not torch_private.in_transform():
        if forward_ad.unpack_dual(x.positions).tangent is not None:
            raise TensorError(POSITIONS_TRACKED)
        return decomposed.outputs_of_duals(options, x)
    return operators.functional(options, x)


def _gradients(spec: RotarySpec, options: Options, x: Operands) -> list[Tensor | None]:
    """Those of q, k and the norm's four parameters."""
    if is_plain(x) and not torch.is_grad_enabled():
        return launch_cache.gradients(options, x)
    y = reshaping.to_operator_layout(spec, x, options.heads_first)
    q, k, *rest = operators.functional(options._replace(heads_first=False), y)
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
    inputs = x.parameters if x.k is not None else (x.q_weight, None, x.q_bias, None)
    call = run, spec, options, tracked
    return _Derivatives.apply(call, x.positions, x.lengths, x.peak, x.q, x.k, *inputs)


class _Derivatives(torch_private.SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, call: Any, *inputs: Any) -> Any:
        run, ctx.spec, ctx.options, ctx.tracked = call
        # A rotation is linear, so only a norm's backward needs q and k.
        ctx.save_for_backward(*(inputs if ctx.options.norm else inputs[:3]))
        ctx.save_for_forward(*inputs[:3])
        outs = run()
        # A frozen k, such as one in a cache, must not join the graph because q has.
        for out, tracked in zip(outs, ctx.tracked, strict=True):
            if not tracked and out is not None:
                ctx.mark_non_differentiable(out)
        return outs

    @staticmethod
    def backward(ctx: Any, q_grad: Tensor, k_grad: Tensor | None) -> tuple[Tensor | None, ...]:
        positions, lengths, peak, *inputs = ctx.saved_tensors
        x = Operands(positions, q_grad, k_grad, lengths=lengths, peak=peak)
        if inputs:
            x = x._replace(q=inputs[0], k=inputs[1], q_grad=q_grad, k_grad=k_grad)
            grads = _gradients(ctx.spec, ctx.options, x.with_parameters(inputs[2:]))
            return None, None, None, None, *grads
        # The transpose, not the negated angle: a pair's channels may have different angles.
        options = ctx.options._replace(transpose=not ctx.options.transpose)
        if is_sharded(positions):  # For an unused output, autograd makes plain zeros.
            from ropecore.ops.sharding import replicated

            x = x._replace(q=replicated(q_grad, positions), k=replicated(k_grad, positions))
            grads = operators.functional(options, x)
        else:
            grads = outputs(ctx.spec, options, x)
        return None, None, None, None, *grads, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Only a rotation gets here: forward mode takes a norm apart."""
        positions, lengths, peak = ctx.saved_tensors
        x = Operands(positions, tangents[4], tangents[5], lengths=lengths, peak=peak)
        # Forward mode is off in here, and an outer level of it has to see this call.
        with torch_private.forward_mode(True):
            outs = operators.functional(ctx.options, x)
        return tuple(out if on else None for out, on in zip(outs, ctx.tracked, strict=True))


def _register(operator: operators.Operator) -> None:
    """Give an operator its autograd kernel.

    `torch.library.register_autograd` will not do: it drops forward-mode tangents without a word,
    and fails under torch.func. This kernel works a level at a time, as torch's own do.
    """

    def kernel(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        options, x = operator.parse(arguments)
        if options.norm and (
            torch_private.in_transform()
            or torch_private.in_dual_level()
            or is_sharded(x.q)
            or (x.q_grad is not None and any(map(is_tracked, x)))
        ):
            return decomposed.results(options, x)
        run = torch_private.below_autograd(operator.op, keys, *arguments)
        with torch_private.enable_single_level_autograd_function():
            return _with_derivatives(run, decode(options.spec), options, x)

    operators.LIBRARY.impl(operator.op, kernel, "Autograd", with_keyset=True)


for _each in (*operators.FUNCTIONAL[0], *operators.FUNCTIONAL[1]):
    _register(_each)
