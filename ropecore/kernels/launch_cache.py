"""Runs a kernel on real, dense tensors.

All that follows from shapes, strides and dtypes (the checks, the choice of kernel, its arguments)
is worked out once for each combination. A model repeats the same one in every layer.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ropecore.errors import RopeError, TensorError
from ropecore.extension import load_extension
from ropecore.kernels import backends, memory
from ropecore.kernels.backends import Launch, read_settings
from ropecore.kernels.geometry import describe
from ropecore.kernels.shapes import Described, check_are_tensors, sequence_length
from ropecore.spec import decode, encode

_REMEMBERED = 1024

# On a CPU, C code condenses all that the checks depend on, storages and overlaps included, into a
# signature. Calls that have passed the checks are found by it. None stands for "check in Python".
_passed: dict[tuple[object, ...], Launch] = {}
_signature: Callable[..., bytes | None] = lambda *tensors: None  # noqa: E731
if load_extension() and hasattr(Tensor, "__dlpack_c_exchange_api__"):
    _signature = partial(load_extension().signature, Tensor.__dlpack_c_exchange_api__)


class _Call(NamedTuple):
    launch: Launch | None  # None: the frequencies depend on the length, or there is no work
    depends_on_length: bool
    described: tuple[Described, Described, Described]
    extents: tuple[int, int, int]


def rotate(
    spec_text: str,
    positions: Tensor,
    q: Tensor,
    k: Tensor | None,
    heads_first: bool,
    transpose: bool = False,
) -> tuple[Tensor, Tensor | None]:
    q_out = torch.empty_like(q)
    k_out = None if k is None else torch.empty_like(k)
    run(spec_text, positions, q, k, heads_first, transpose, q_out, k_out)
    return q_out, k_out


def run(
    spec_text: str,
    positions: Tensor,
    q: Tensor,
    k: Tensor | None,
    heads_first: bool,
    transpose: bool = False,
    q_out: Tensor | None = None,
    k_out: Tensor | None = None,
) -> None:
    """Rotate into the outputs, or in place without them."""
    settings = read_settings()
    key = spec_text, settings, heads_first, transpose, _signature(positions, q, k, q_out, k_out)
    if (launch := _passed.get(key)) is None:
        check_are_tensors(positions, q, k)
        call = _prepare(
            spec_text,
            settings,
            (positions.shape, positions.stride(), positions.dtype, positions.device),
            (q.shape, q.stride(), q.dtype, q.device),
            None if k is None else (k.shape, k.stride(), k.dtype, k.device),
            None if q_out is None else (q_out.stride(), () if k_out is None else k_out.stride()),
            heads_first,
            transpose,
        )
        if call.launch is None and not call.depends_on_length:
            return
        _check_memory(call, positions, q, k, in_place=q_out is None)
        if (launch := call.launch) is None:
            fixed = text_at_peak(spec_text, positions.max())
            return run(fixed, positions, q, k, heads_first, transpose, q_out, k_out)
        if key[-1] is not None:
            if len(_passed) >= _REMEMBERED:
                _passed.clear()
            _passed[key] = launch
    if q_out is None:
        launch(positions, q, q if k is None else k, q, q if k is None else k)
    else:
        launch(positions, q, q if k is None else k, q_out, q_out if k_out is None else k_out)


def forget_calls() -> None:
    """For tests that swap a kernel."""
    _prepare.cache_clear()
    _passed.clear()


def check_in_place(q: Tensor, k: Tensor | None) -> None:
    """Refuse dense tensors that cannot be written in place, for callers that write them later."""
    described = [Described(x.shape, x.stride(), x.dtype, x.device) for x in (q, k) if x is not None]
    _check_distinct_elements(described[0], described[-1])
    if k is not None and not q.is_meta:
        distance = k.data_ptr() - q.data_ptr()
        if -memory.extent(described[1]) < distance < memory.extent(described[0]):
            _check_disjoint("q and k", described[0], described[1], distance)


def text_at_peak(spec_text: str, peak: Tensor) -> str:
    """The fixed spec for a largest position. On a GPU, this waits for its value."""
    if peak.is_cuda and torch.cuda.is_current_stream_capturing():
        raise RopeError(
            "This layer's frequencies follow the largest position, which cannot be read while a "
            "CUDA graph is being captured. Pass fixed_length to load or get_rope."
        )
    return text_at_length(spec_text, peak.item())


@lru_cache(maxsize=64)
def text_at_length(spec_text: str, largest_position: float) -> str:
    return encode(decode(spec_text).at_length(sequence_length(largest_position)))


@lru_cache(maxsize=_REMEMBERED)
def _prepare(
    spec_text: str,
    settings: object,  # only a part of the cache's key
    positions_key: tuple[Any, ...],
    q_key: tuple[Any, ...],
    k_key: tuple[Any, ...] | None,
    out_strides: tuple[tuple[int, ...], tuple[int, ...]] | None,
    heads_first: bool,
    transpose: bool,
) -> _Call:
    spec = decode(spec_text)
    positions, q = Described(*positions_key), Described(*q_key)
    k = None if k_key is None else Described(*k_key)
    geometry = describe(spec, positions, q, k, out_strides, bool(heads_first), transpose)
    if geometry.in_place:
        _check_distinct_elements(q, k or q)
    name = backends.choose(geometry.device, geometry.dtype)
    extents = memory.extent(positions), memory.extent(q), memory.extent(k) if k else 0
    has_work = any(extents[1:]) and geometry.device.type != "meta"
    is_fixed = not spec.depends_on_length
    launch = backends.backend(name).prepare(spec, geometry) if has_work and is_fixed else None
    return _Call(launch, has_work and not is_fixed, (positions, q, k or q), extents)


def _check_memory(
    call: _Call, positions: Tensor, q: Tensor, k: Tensor | None, in_place: bool
) -> None:
    described, (p_extent, q_extent, k_extent) = call.described, call.extents
    p_at = _address("positions", positions, p_extent)
    q_at = _address("q", q, q_extent)
    k_at = 0 if k is None else _address("k", k, k_extent)
    if in_place:
        if -k_extent < k_at - q_at < q_extent:
            _check_disjoint("q and k", described[1], described[2], k_at - q_at)
        if -q_extent < q_at - p_at < p_extent:
            _check_disjoint("positions and q", described[0], described[1], q_at - p_at)
        if -k_extent < k_at - p_at < p_extent:
            _check_disjoint("positions and k", described[0], described[2], k_at - p_at)


def _address(name: str, x: Tensor, extent: int) -> int:
    # Sharded training frees a tensor's storage and keeps its shape.
    if extent and x.storage_offset() * x.itemsize + extent > x.untyped_storage().nbytes():
        raise TensorError(f"{name} reaches past the end of its storage. Has that been freed?")
    address = x.data_ptr()
    if extent and not address:
        raise TensorError(f"{name} has no memory of its own. Pass a clone of it.")
    return address


def _check_distinct_elements(q: Described, k: Described) -> None:
    for name, x in (("q", q), ("k", k)):
        if memory.overlaps_itself(x):
            raise TensorError(
                f"Elements of {name} share memory (shape {list(x.shape)}, strides "
                f"{list(x.strides)}), so it cannot be rotated in place. Call the layer instead."
            )


def _check_disjoint(names: str, first: Described, second: Described, distance: int) -> None:
    if memory.overlap(first, second, distance):
        raise TensorError(
            f"{names} overlap in memory, so they cannot rotate in place. Call the layer instead."
        )
