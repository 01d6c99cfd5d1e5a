"""Hands a geometry to the Triton kernels: their grids, and their arguments by name."""

import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from ropecore.errors import show
from ropecore.kernels import backends, lengths, reference
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import Dims, Geometry, View
from ropecore.kernels.operands import PARAMETERS, Operands
from ropecore.kernels.triton import backward, forward, tiles
from ropecore.kernels.triton.constants import constants_for
from ropecore.kernels.triton.variant import Variant, variant_for
from ropecore.kernels.values import check_values
from ropecore.spec import RotarySpec

# The limit of a grid's second and third dimensions, which together number the tokens.
MAX_GRID_HEIGHT = 65_535
# A tile lives in registers. This is far beyond any model's, and would take minutes to compile.
_MAX_TILE = 2**17
# A backward program takes 4 to 16 tokens: more of them as soon as there are this many groups.
_ENOUGH_GROUPS = 512
# The interpreter keeps the running program's index in a global.
_INTERPRETER_LOCK = threading.Lock()
# A kernel's leading arguments are picked from these, anew in every call.
_ADDRESSES = (*Operands._fields, "parts", "constants")

Grid = tuple[int, int, int]


class Sum(NamedTuple):
    """Where one parameter's parts lie in a group's row, and where their sum goes."""

    start: int
    heads: int  # of the parameter: 1 if all share it, and 0 if it is absent
    parts: int  # in a group: a shared parameter has one for each tile
    head_stride: int
    channel_stride: int


class Plan(NamedTuple):
    kernel: Any
    grid: Grid
    warps: int
    values: Mapping[str, Any]  # all arguments but the addresses


def prepare(spec: RotarySpec, geometry: Geometry) -> Launch:
    constants, device = constants_for(spec, geometry.device), geometry.device
    if tiles.INTERPRETED:
        return _interpreted(*plan(spec, geometry), constants.tensor)
    try:
        with torch.cuda.device(device.index):
            target = triton.runtime.driver.active.get_current_target()
            plans, part_count = plan(spec, geometry, target)
            runs = [_compiled(each, geometry) for each in plans]
    except Exception as error:
        cause = f"{type(error).__name__}: {show(str(error))}"
        backends.warn_of_fallback(f"Triton cannot compile for {device}", cause)
        return (
            lengths.on_host(reference.prepare, spec, geometry)
            if spec.steps
            else reference.prepare(spec, geometry)
        )

    layout = struct.Struct("".join("d" if x and not x.dtype else "Q" for x in geometry.views))
    unpack, constants_at = layout.unpack_from, constants.tensor.data_ptr()
    current_stream, index = triton.runtime.driver.active.get_current_stream, device.index

    def launch(operands: Sequence[Any], addresses: bytes) -> None:
        # Triton launches on the current device, wherever the tensors are.
        if torch.cuda.current_device() != index:
            with torch.cuda.device(index):
                return launch(operands, addresses)
        stream = current_stream(index)
        constants.keep_for(stream)
        parts = torch.empty(part_count, dtype=torch.float32, device=device) if part_count else None
        at = (*unpack(addresses), part_count and parts.data_ptr(), constants_at)  # type: ignore[union-attr]
        for run in runs:
            run(stream, at)

    return launch


def plan(spec: RotarySpec, geometry: Geometry, target: Any = None) -> tuple[list[Plan], int]:
    """The kernels to launch, and the number of floats that they pass between them."""
    variant, views, count = (
        variant_for(spec, geometry, target),
        geometry.views,
        geometry.batch * geometry.tokens,
    )
    values: dict[str, Any] = {"V": variant, "token_count": count, "tokens": geometry.tokens}
    values["q_heads"], values["k_heads"] = geometry.heads
    values["slot_count"], values["cache_slots"] = map(
        _rows, (views.slots, views.k_cache or views.k)
    )
    for name, view in views._asdict().items():
        unit = 1 if name.endswith("positions") or name == "slots" else variant.unit
        for dim, stride in zip(Dims._fields, view.strides if view else (0,) * 4, strict=True):
            values[f"{name}_{dim}"] = stride if dim == "channel" else stride // unit
    side_tiles = [triton.cdiv(heads, variant.tile_heads) for heads in geometry.heads]
    if not geometry.is_backward:
        return [Plan(forward.forward, _grid(sum(side_tiles), count), variant.warps, values)], 0

    values["group_tokens"] = min(max(count // _ENOUGH_GROUPS, 4), 16)
    groups = values["groups"] = triton.cdiv(count, values["group_tokens"])
    sums, width = [], 0
    for name, parts in zip(PARAMETERS, side_tiles * 2, strict=True):
        view = getattr(views, f"{name}_grad")
        heads, strides = (view.shape.head, view.strides[2:]) if view else (0, (0, 0))
        sums.append(Sum(width, heads, parts if heads == 1 else 1, *strides))
        width += heads * sums[-1].parts * spec.head_dim
    values |= {"SUMS": tuple(tl.constexpr(tuple(each)) for each in sums), "WIDTH": width}
    plans = [Plan(backward.backward, _grid(sum(side_tiles), groups), variant.warps, values)]
    if columns := max(each.heads for each in sums) * spec.head_dim:
        grid = triton.cdiv(columns, backward.SUM_COLUMNS.value), len(sums), 1
        plans.append(Plan(backward.add_parts, grid, backward.SUM_WARPS, values))
    return plans, max(groups * width, 1)


def _rows(view: View | None) -> int:
    return view.shape.batch * view.shape.token if view else 0


def _grid(width: int, count: int) -> Grid:
    depth = triton.cdiv(count, MAX_GRID_HEIGHT)
    return width, triton.cdiv(count, depth), depth


class _StandIn:
    """Stands for a tensor when Triton chooses a binary, which then suits every tensor like it."""

    def __init__(self, dtype: torch.dtype, aligned: bool = True) -> None:
        self.dtype = torch.uint8 if dtype.itemsize == 1 else dtype
        self.data_ptr = lambda: 0 if aligned else 1


def _compiled(each: Plan, geometry: Geometry) -> Callable[[int, Sequence[Any]], None]:
    """Compile now, and launch without Triton's look-up, which costs more than the launch."""
    variant: Variant = each.values["V"]
    if variant.tile_heads * variant.head_dim > _MAX_TILE or each.grid[2] > MAX_GRID_HEIGHT:
        raise ValueError("it has too many channels or tokens")
    stand_ins: list[Any] = [
        view and (_StandIn(view.dtype, view.aligned) if view.dtype else 1.0)
        for view in geometry.views
    ]
    pick, values = _arguments(each)
    options = {"num_warps": each.warps, "num_stages": 1, "enable_fp_fusion": False}
    if variant.early_launch:
        options["launch_pdl"] = True
    pointers = pick([*stand_ins, _StandIn(torch.float32), _StandIn(torch.int64)])
    binary = each.kernel.warmup(*pointers, *values, grid=each.grid, **options)
    run, (x, y, z) = binary.run, each.grid  # Asking for `run` loads the binary.
    function, metadata = binary.function, binary.packed_metadata

    def launch(stream: int, at: Sequence[Any]) -> None:
        run(x, y, z, stream, function, metadata, None, None, None, *pick(at), *values)

    launch.binary = binary  # type: ignore[attr-defined]  # Freeing it would unload `function`.
    return launch


def _arguments(each: Plan) -> tuple[Callable[[Sequence[Any]], Any], list[Any]]:
    """What picks a kernel's addresses from `_ADDRESSES`, and its other arguments."""
    names = each.kernel.arg_names
    pick = itemgetter(*(_ADDRESSES.index(name) for name in names if name in _ADDRESSES))
    return pick, [each.values[name] for name in names if name not in _ADDRESSES]


def _interpreted(plans: list[Plan], part_count: int, constants: torch.Tensor) -> Launch:
    def launch(operands: Sequence[Any], addresses: bytes) -> None:
        given = Operands(*operands)
        check_values(given)
        tensors = [_for_interpreter(x) for x in given]
        tensors += [
            torch.empty(part_count, dtype=torch.float32, device=constants.device),
            constants,
        ]
        with _INTERPRETER_LOCK, np.errstate(all="ignore"):
            for each in plans:
                pick, values = _arguments(each)
                each.kernel[each.grid](*pick(tensors), *values)

    return launch


def _for_interpreter(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x and float(x)
    return x.detach().view(torch.uint8) if x.itemsize == 1 else x.detach()
