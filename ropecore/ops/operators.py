"""The torch operators, through which autograd, compilers and tensor subclasses see a call.

Exported programs hold these schemas, with their argument names, so new work gets a new operator.
`spec` is the spec's versioned text, which makes an exported program complete in itself.

The functional operators take positions `[axes or 1, B or 1, T]`, and q and k `[B, T, H, D]`; a
missing k has no heads. For specs that follow the length, they take `lengths`, `[B or 1, T or 1]`,
or `peak`, the largest position. That is an argument so that shards of a sequence can agree on it.

The mutating ones take the layer's own layouts, and come in pairs: the first decides how a call can
be compiled, and the one with `bases` in its name runs the kernel.
"""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from ropecore.kernels import launch_cache
from ropecore.kernels.operands import SCALES, Norm, Operands, Options
from ropecore.ops import views
from ropecore.ops.torch_private import increment_version

LIBRARY = torch.library.Library("ropecore", "DEF")
_NO_NORM = Norm(0.0, "", 0.0, False, False)


def _define(schema: str, layouts: torch.Tag = torch.Tag.needs_exact_strides) -> Any:
    LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, layouts))
    return getattr(torch.ops.ropecore, schema.partition("(")[0]).default


class Operator:
    """An operator whose arguments have the names of a call's operands and options."""

    def __init__(self, name: str, arguments: str, results: str, *layouts: torch.Tag) -> None:
        self.op = _define(f"{name}({arguments}) -> ({results})", *layouts)
        self.names = tuple(argument.split()[1] for argument in arguments.split(", "))
        self._operands, self._norm = self._picker(Operands._fields), self._picker(Norm._fields)
        self._options = self._picker(("spec", "heads_first", "transpose"))
        self._numbers = self._picker([f"{scale}_number" for scale in SCALES])

    def _picker(self, names: Sequence[str]) -> Any:
        return itemgetter(*(self.names.index(x) if x in self.names else -1 for x in names))

    def __call__(self, options: Options, x: Operands, numbers: Sequence[int] = ()) -> Any:
        return self.op(*self.arguments(options, x, numbers))

    def arguments(self, options: Options, x: Operands, numbers: Sequence[int] = ()) -> list[Any]:
        values = dict(zip(Operands._fields, x, strict=True))
        values.update(zip(Options._fields, options, strict=True))
        values.update(zip(Norm._fields, options.norm or _NO_NORM, strict=True))
        for scale in SCALES:
            values[f"{scale}_number"] = None
            if not isinstance(values[scale], Tensor):
                values[f"{scale}_number"], values[scale] = values[scale], None
        values["input_offsets"] = values["views"] = list(numbers)
        return [values[name] for name in self.names]

    def parse(self, arguments: Sequence[Any]) -> tuple[Options, Operands]:
        """The call that these arguments stand for."""
        given = (*arguments, None)
        x, norm = Operands._make(self._operands(given)), Norm._make(self._norm(given))
        if any(numbers := self._numbers(given)):
            x = x._replace(**{name: n for name, n in zip(SCALES, numbers, strict=True) if n})
        spec, heads_first, transpose = self._options(given)
        return Options(spec, bool(heads_first), norm if norm.kind else None, bool(transpose)), x


_PARAMETERS = "Tensor? q_weight, Tensor? k_weight, Tensor? q_bias, Tensor? k_bias"
_NORM = "float eps, str kind, float weight_offset, bool across_heads, bool after_rotation"


def _functional(suffix: str, length: str) -> tuple[Operator, Operator, Operator]:
    inputs, pair = "Tensor positions, Tensor q, Tensor k", "Tensor, Tensor"
    fused = f"{inputs}, {_PARAMETERS}, Tensor? {length}, str spec, {_NORM}"
    return (
        Operator(f"rotate{suffix}", f"{inputs}, str spec, Tensor? {length}, bool transpose", pair),
        Operator(f"norm_rotate{suffix}", fused, pair),
        Operator(
            f"norm_rotate_backward{suffix}",
            f"Tensor q_grad, Tensor k_grad, {fused}",
            ", ".join([pair] * 3),
        ),
    )


def _mutating(name: str, inputs: str, more: str = "") -> tuple[Operator, Operator]:
    arguments = (
        f"Tensor positions, {inputs}, {_PARAMETERS}, Tensor? slots, Tensor(c!)? k_cache, "
        "Tensor? v, Tensor(d!)? v_cache, Tensor? old_positions, Tensor? k_scale, Tensor? v_scale, "
        f"float? k_scale_number, float? v_scale_number, str spec, bool heads_first, {_NORM}{more}"
    )
    # With exact strides, Inductor would also trust the offsets that it traced, and then changes.
    order = torch.Tag.needs_fixed_stride_order
    return (
        Operator(f"{name}_", f"int[] input_offsets, {arguments}", ""),
        Operator(f"{name}_bases_", f"SymInt[] views, {arguments}", "", order),
    )


FUNCTIONAL = _functional("", "peak"), _functional("_with_lengths", "lengths")
_IN_PLACE = "Tensor(a!)? q, Tensor(b!)? k"
_STEP = ", str? only, float? v_norm_eps, Tensor? v_weight, Tensor? lengths"
MUTATING = (
    _mutating("update", _IN_PLACE),
    _mutating("step", _IN_PLACE, _STEP),
    _mutating(
        "step_into",
        "Tensor q, Tensor? k, Tensor(a!)? q_out, Tensor(b!)? k_out",
        f"{_STEP}, Tensor? q_scale, float? q_scale_number",
    ),
)
# A clone that no compiler can drop.
opaque_clone = _define("opaque_clone(Tensor x) -> Tensor")


def functional(options: Options, x: Operands) -> Any:
    """Call the functional operator for these operands."""
    rotate, norm_rotate, backward = FUNCTIONAL[0 if x.lengths is None else 1]
    chosen = rotate if options.norm is None else norm_rotate if x.q_grad is None else backward
    return chosen(options, x)


def mutating(options: Options, x: Operands) -> tuple[Operator, Operator]:
    """The first pair of mutating operators that can hold this call."""
    if x.q_out is not None:
        return MUTATING[2]
    only = options.norm and options.norm.only
    return MUTATING[0 if x.v_norm_eps is None and x.lengths is None and not only else 1]


def no_heads(like: Tensor) -> Tensor:
    """What stands in for a missing k."""
    return like.new_empty((like.shape[0], like.shape[1], 0, like.shape[3]))


def is_sharded(x: object) -> bool:
    """Whether `x` is a DTensor, without importing that class, which takes a second."""
    return type(x) is not Tensor and hasattr(x, "placements")


def update_now(options: Options, operands: Operands) -> None:
    launch_cache.run(options, operands)
    # Otherwise a backward pass that saved one of them would silently use the changed values.
    increment_version([x for _, x in operands.written()])


def _update_bases(operator: Operator, *arguments: Any) -> None:
    options, bases = operator.parse(arguments)
    with views.restored(bases, arguments[0]) as operands:
        update_now(options, operands)


def _results(operator: Operator, *arguments: Any) -> Any:
    options, x = operator.parse(arguments)
    if x.q_grad is not None:
        return filled(launch_cache.gradients(options, x))
    if x.k.numel():
        return launch_cache.with_outputs(options, x)
    # A tensor without memory has no signature, and would be checked anew in every call.
    return launch_cache.with_outputs(options, x._replace(k=None))[0], torch.empty_like(x.k)


def _fake_results(operator: Operator, *arguments: Any) -> tuple[Tensor, ...]:
    _, x = operator.parse(arguments)
    inputs = (x.q, x.k) if x.q_grad is None else (x.q, x.k, *x.parameters)
    return filled([y if y is None else torch.empty_like(y) for y in inputs])


def filled(grads: list[Any]) -> tuple[Tensor, ...]:
    """An operator cannot return None, so an absent parameter's gradient is empty."""
    return tuple(grads[0].new_empty(0) if grad is None else grad for grad in grads)


def _implement(op: Any, real: Any, fake: Any) -> None:
    LIBRARY.impl(op, real, "CompositeExplicitAutograd")
    torch.library.register_fake(op, fake, lib=LIBRARY)


for _each in (*FUNCTIONAL[0], *FUNCTIONAL[1]):
    _implement(_each.op, partial(_results, _each), partial(_fake_results, _each))
for _, _each in MUTATING:
    _implement(_each.op, partial(_update_bases, _each), lambda *_: None)
_implement(opaque_clone, torch.clone, torch.empty_like)
