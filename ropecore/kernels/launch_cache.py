"""Runs a kernel on real, dense tensors.

All that follows from shapes, strides and dtypes (the checks, the choice of kernel, its arguments)
is worked out once for each layout. A model repeats the same one in every layer, and in every step
with another count of tokens.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ropecore.extension import load_extension
from ropecore.kernels import backends, lengths, memory, reference
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import SIZES_START, Geometry, describe
from ropecore.kernels.operands import Operands, Options
from ropecore.kernels.shapes import check_are_tensors
from ropecore.spec import RotarySpec, decode

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_REMEMBERED = 1024

# C code condenses all that the checks depend on, storages and overlaps included, into a signature.
# Calls that have passed the checks are found by it. It is None for tensors that are not plain, are
# lazily negated or need a gradient, and for anything that Python has to look at. A launch that
# returns True has left the call to Python too.
_Repeat = Callable[[Sequence[Any], bytes], object]
_passed: dict[tuple[object, bytes], _Repeat] = {}


def _find_signature() -> Callable[[Sequence[Any], Any, bool], tuple[bytes, bytes] | None]:
    extension, table = load_extension(), getattr(Tensor, "__dlpack_c_exchange_api__", None)
    # Unlike a factory function, this makes a real tensor under any mode and default device.
    sample = torch.from_numpy(np.zeros(1))
    reader = extension and extension.make_reader(table, *PLAIN_TYPES, sample)
    return partial(extension.signature, reader) if reader else lambda *_: None


_signature = _find_signature()


def repeat(options: Sequence[Any], operands: Sequence[Any], grad_enabled: bool = False) -> bool:
    """Launch a call if one like it has passed the checks. The records may be bare tuples."""
    found = _signature(operands, options[1], grad_enabled)
    if found is None:
        return False
    try:
        launch = _passed[options, found[0]]
    except (KeyError, TypeError):  # The checks name an option that cannot be hashed.
        return False
    return not launch(operands, found[1])


def run(options: Options, operands: Operands) -> None:
    """Check a call and launch it."""
    if repeat(options, operands):
        return
    check_are_tensors(operands)
    layouts = memory.layouts_of(operands)
    launch = _prepare(options, layouts, backends.read_settings())
    geometry, sizes = _describe(options, layouts)
    tensors = {name: x for name, x in operands.present() if isinstance(x, Tensor) and not x.is_meta}
    if tensors:
        memory.check_storages(operands, layouts)
    memory.check_writes(layouts, {name: x.data_ptr() for name, x in tensors.items()})
    found = _signature(operands, options.heads_first, False)
    if found and geometry.resized(found[1]) == geometry:
        if len(_passed) >= _REMEMBERED:
            _passed.clear()
        _passed[options, found[0]] = _unless_ambiguous(launch, decode(options.spec), operands)
    launch(operands, _addresses_of(operands) + sizes)


def _unless_ambiguous(launch: _Repeat, spec: RotarySpec, x: Operands) -> _Repeat:
    """Positions `[B, T]` fail when B is the number of axes, and lengths `[T]` when B is T."""
    given = (x.positions, x.old_positions)
    by_axes = spec.num_axes > 1 and any(
        p is not None and p.dim() == 2 and len(p) > 1 for p in given
    )
    by_tokens = x.lengths is not None and x.lengths.dim() == 1 and x.q.dim() == 4 and len(x.q) > 1
    if not (by_axes or by_tokens):
        return launch

    def checked(operands: Sequence[Any], words: bytes) -> bool:
        batch, tokens = struct.unpack_from("2q", words, SIZES_START)
        if (by_axes and batch == spec.num_axes) or (by_tokens and batch == tokens):
            return True
        launch(operands, words)
        return False

    return checked


def with_outputs(options: Options, operands: Operands) -> tuple[Tensor, Tensor | None]:
    """Run a call out of place."""
    positions, q, k = operands[:3]
    outputs = torch.empty_like(q), None if k is None else torch.empty_like(k)
    whole = (positions, q, k, *outputs, *operands[5:])
    if not repeat(options, whole):
        run(options, Operands(*whole))
    return outputs


def gradients(options: Options, operands: Operands) -> list[Tensor | None]:
    """The backward pass of a norm and rotation: the gradients of q, k and the four parameters."""
    inputs = (operands.q, operands.k, *operands.parameters)
    grads = [None if x is None else torch.empty_like(x) for x in inputs]
    run(options, Operands._make((*operands[:3], *grads[:2], *operands[5:-4], *grads[2:])))
    return grads


def _addresses_of(operands: Sequence[Any]) -> bytes:
    return b"".join(
        struct.pack("Q", x.data_ptr()) if isinstance(x, Tensor) else struct.pack("d", x or 0)
        for x in operands
    )


def forget_calls() -> None:
    """For tests that swap a kernel."""
    _prepare.cache_clear()
    _passed.clear()


@lru_cache(maxsize=_REMEMBERED)
def _describe(options: Options, layouts: Operands) -> tuple[Geometry, bytes]:
    geometry = describe(decode(options.spec), options, layouts)
    return geometry, geometry.sizes()


@lru_cache(maxsize=_REMEMBERED)
def _prepare(options: Options, layouts: Operands, settings: object) -> Launch:
    spec, (geometry, _) = decode(options.spec), _describe(options, layouts)
    name = backends.choose(geometry.device, geometry.dtype)
    if geometry.device.type == "meta" or not geometry.batch * geometry.tokens * sum(geometry.heads):
        return reference.prepare(spec.at_length(0), geometry)  # No tokens give zero gradients.
    prepare = backends.backend(name).prepare
    if not spec.depends_on_length or geometry.views.lengths:
        return prepare(spec, geometry)
    return (lengths.on_device if name == "triton" else lengths.on_host)(prepare, spec, geometry)
