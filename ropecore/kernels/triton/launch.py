"""Hands a geometry to the Triton kernels: their grids, and their arguments by name.

The kernels are chosen and compiled once for a layout. Each call brings its counts and strides.
"""

import struct
import threading
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from ropecore.errors import show
from ropecore.kernels import backends, lengths, reference
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import SIZES_START, WORDS, Dims, Geometry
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

# Takes a call's words. Gives the kernels' arguments that vary, and the programs along the tokens.
Reader = Callable[[bytes], tuple[Sequence[Any], int]]


class Sum(NamedTuple):
    """Where one parameter's parts lie in a group's row, and where their sum goes."""

    start: int
    heads: int  # of the parameter: 1 if all share it, and 0 if it is absent
    parts: int  # in a group: a shared parameter has one for each block of heads
    head_stride: int
    channel_stride: int


class Plan(NamedTuple):
    kernel: Any
    warps: int
    width: int  # of the grid
    height: int = 0  # 0: it follows the tokens


def prepare(spec: RotarySpec, geometry: Geometry) -> Launch:
    constants, device = constants_for(spec, geometry.device), geometry.device
    if tiles.INTERPRETED:
        return _interpreted(spec, geometry, constants.tensor)
    try:
        with torch.cuda.device(device.index):
            read, runs = _compiled(spec, geometry, constants.tensor)
    except Exception as error:
        cause = f"{type(error).__name__}: {show(str(error))}"
        backends.warn_of_fallback(f"Triton cannot compile for {device}", cause)
        if spec.depends_on_length and not geometry.views.lengths:
            return lengths.on_host(reference.prepare, spec, geometry)
        return reference.prepare(spec, geometry)
    current_stream, index = triton.runtime.driver.active.get_current_stream, device.index

    def launch(operands: Sequence[Any], words: bytes) -> None:
        # Triton launches on the current device, wherever the tensors are.
        if torch.cuda.current_device() != index:
            with torch.cuda.device(index):
                return launch(operands, words)
        stream = current_stream(index)
        constants.keep_for(stream)
        given, programs = read(words)
        for run in runs:
            run(stream, given, programs)

    return launch


def plan(spec: RotarySpec, geometry: Geometry, target: Any) -> tuple[list[Plan], dict[str, Any]]:
    """The kernels to launch, and their arguments that are the same in every call."""
    variant, views = variant_for(spec, geometry, target), geometry.views
    fixed: dict[str, Any] = {"V": variant, **dict.fromkeys(Operands._fields)}
    fixed["q_heads"], fixed["k_heads"] = geometry.heads
    cache = views.k if views.old_positions and views.slots else views.k_cache
    fixed["cache_slots"] = cache.shape.batch * cache.shape.token if cache else 0
    for name, view in views._asdict().items():
        for dim, stride in zip(Dims._fields, view.strides if view else (0,) * 4, strict=True):
            fixed[f"{name}_{dim}"] = stride
    sides = variant.q, variant.k
    counts = [-(-heads // side.heads) for heads, side in zip(geometry.heads, sides, strict=True)]
    if not geometry.is_backward:
        return [Plan(forward.forward, variant.warps, sum(counts))], fixed

    sums, width = [], 0
    for name, side, count in zip(PARAMETERS, sides * 2, counts * 2, strict=True):
        view = getattr(views, f"{name}_grad")
        heads, strides = (view.shape.head, view.strides[2:]) if view else (0, (0, 0))
        sums.append(Sum(width, heads, count * len(side.blocks) if heads == 1 else 1, *strides))
        width += heads * sums[-1].parts * spec.head_dim
    fixed |= {"SUMS": tuple(tl.constexpr(tuple(each)) for each in sums), "WIDTH": width}
    plans = [Plan(backward.backward, variant.warps, sum(counts))]
    if columns := max(each.heads for each in sums) * spec.head_dim:
        across = triton.cdiv(columns, backward.SUM_COLUMNS.value)
        plans.append(Plan(backward.add_parts, backward.SUM_WARPS, across, len(sums)))
    return plans, fixed


def grid_of(each: Plan, programs: int) -> tuple[int, int, int]:
    programs = each.height or programs
    depth = -(-programs // MAX_GRID_HEIGHT)
    return each.width, -(-programs // depth), depth


def _reader(geometry: Geometry, width: int) -> tuple[list[str], Reader]:
    """The names of what a reader gives, of which the operands come first, and the reader."""
    codes = dict.fromkeys(("batch", "tokens", "slot_count"), "q")
    for name, view in geometry.views.present():
        codes[name] = "Q" if view.dtype else "d"
        codes |= {f"{name}_{dim}": "q" for dim in view.varying}
    names = [name for name in WORDS if name in codes]
    unpack = struct.Struct("".join(codes.get(name, "8x") for name in WORDS)).unpack
    batch, is_backward = names.index("batch"), geometry.is_backward

    def read(words: bytes) -> tuple[Sequence[Any], int]:
        given = unpack(words)
        count = given[batch] * given[batch + 1]
        if not is_backward:
            return given, count
        group_tokens = min(max(count // _ENOUGH_GROUPS, 4), 16)
        groups = -(-count // group_tokens)
        parts = torch.empty(groups * width or 1, dtype=torch.float32, device=geometry.device)
        return (*given, group_tokens, groups, parts), groups

    return names + ["group_tokens", "groups", "parts"] * is_backward, read


class _StandIn:
    """Stands for a tensor when Triton chooses a binary, which then suits every tensor like it."""

    def __init__(self, dtype: torch.dtype, aligned: bool = True) -> None:
        self.dtype = torch.uint8 if dtype.itemsize == 1 else dtype
        self.data_ptr = lambda: 0 if aligned else 1


def _compiled(spec: RotarySpec, geometry: Geometry, constants: Tensor) -> tuple[Reader, list[Any]]:
    """Compile now, and launch without Triton's look-up, which costs more than the launch."""
    plans, fixed = plan(spec, geometry, triton.runtime.driver.active.get_current_target())
    variant: Variant = fixed["V"]
    lanes = max(side.lanes for side in (variant.q, variant.k, variant.v))
    if lanes > _MAX_TILE or geometry.batch * geometry.tokens >= 2**31:
        raise ValueError("it has too many channels or tokens")
    names, read = _reader(geometry, fixed.get("WIDTH", 0))
    example = fixed | dict(zip(names, read(bytes(SIZES_START) + geometry.sizes())[0], strict=True))
    for name, view in geometry.views.present():
        example[name] = _StandIn(view.dtype, view.aligned) if view.dtype else 1.0
    example["constants"], fixed["constants"] = constants, constants.data_ptr()
    options = {"num_stages": 1, "enable_fp_fusion": False}
    if variant.early_launch:
        options["launch_pdl"] = True

    def compiled(each: Plan) -> Callable[[int, Sequence[Any], int], None]:
        arguments = [example[name] for name in each.kernel.arg_names]
        binary = each.kernel.warmup(*arguments, grid=(1,), num_warps=each.warps, **options)
        run = binary.run  # Asking for it loads the binary.
        leading = binary.function, binary.packed_metadata, None, None, None
        own = [name for name in each.kernel.arg_names if name not in names]
        pick = itemgetter(*map([*names, *own].index, each.kernel.arg_names))
        values = tuple(fixed[name] for name in own)

        def launch(stream: int, given: Any, programs: int) -> None:
            run(*grid_of(each, programs), stream, *leading, *pick(given + values))

        launch.binary = binary  # type: ignore[attr-defined]  # Freeing it would unload it.
        return launch

    return read, [compiled(each) for each in plans]


def _interpreted(spec: RotarySpec, geometry: Geometry, constants: Tensor) -> Launch:
    plans, fixed = plan(spec, geometry, None)
    names, read = _reader(geometry, fixed.get("WIDTH", 0))

    def launch(operands: Sequence[Any], words: bytes) -> None:
        x = Operands(*operands)
        check_values(x)
        given, programs = read(words)
        values = fixed | dict(zip(names, given, strict=True)) | {"constants": constants}
        for name, _ in geometry.views.present():
            if isinstance(y := getattr(x, name), Tensor):
                values[name] = y.detach().view(torch.uint8) if y.itemsize == 1 else y.detach()
        with _INTERPRETER_LOCK, np.errstate(all="ignore"):
            for each in plans:
                each.kernel[grid_of(each, programs)](*map(values.get, each.kernel.arg_names))

    return launch
