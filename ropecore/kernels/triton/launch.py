"""Hands a geometry to the Triton kernel."""

import math
import threading
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

from ropecore.kernels import triton_kernel
from ropecore.kernels.backends import Launch
from ropecore.kernels.geometry import Geometry
from ropecore.kernels.triton_constants import Constants, constants_for
from ropecore.spec import RotarySpec

# A single warp loads a tile before it stores any of it, so rotating in place cannot race.
OPTIONS = {"num_warps": 1, "num_stages": 1, "enable_fp_fusion": False}
# Four loads in flight for each of 32 threads.
TILE_LOADS = 128
MIN_TILE_PAIRS, MAX_TILE_PAIRS = 8, 128
# About what the largest GPUs run at once. With fewer tokens, programs share a token's heads.
ENOUGH_PROGRAMS = 4096
# ROCm counts a dimension's threads in 32 bits. Further tokens go into the second dimension.
MAX_GRID_WIDTH = 2**24
_VECTOR_BYTES = 16

# The interpreter keeps the running program's index in a global.
_INTERPRETER_LOCK = threading.Lock()

Grid = tuple[int, int, int]


def prepare(spec: RotarySpec, geometry: Geometry) -> Launch:
    grid, arguments = plan(spec, geometry)
    constants = constants_for(spec, geometry.device)
    if not triton_kernel.INTERPRETED:
        return _on_gpu(grid, constants, arguments, geometry.device.index)
    kernel = triton_kernel.rotate[grid]

    def interpret(*tensors: Tensor) -> None:
        with _INTERPRETER_LOCK, np.errstate(all="ignore"):
            kernel(*tensors, constants.tensor, *arguments)

    return interpret


def plan(spec: RotarySpec, geometry: Geometry) -> tuple[Grid, tuple[float, ...]]:
    """The grid, and the kernel's arguments that follow its tensors."""
    q, k, size, pairs = geometry.q, geometry.k, geometry.dtype.itemsize, len(spec.inv_freq)
    layouts = (q.strides, k.strides, q.out_strides, k.out_strides)
    unit = math.gcd(_VECTOR_BYTES // size, *(stride for s in layouts for stride in s[:3]))
    per_load = math.gcd(unit, spec.offset, pairs) if all(s.channel == 1 for s in layouts) else 1
    tile_pairs = min(max(triton.next_power_of_2(pairs), MIN_TILE_PAIRS), MAX_TILE_PAIRS)
    tile_heads = TILE_LOADS * max(per_load, 2) // (2 * tile_pairs)
    tiles = triton.cdiv(q.heads, tile_heads) + triton.cdiv(k.heads, tile_heads)
    count = geometry.batch * geometry.tokens
    height = triton.cdiv(count, MAX_GRID_WIDTH)
    grid = (triton.cdiv(count, height), height, min(tiles, triton.cdiv(ENOUGH_PROGRAMS, count)))

    arguments = [spec.scale, count, geometry.tokens, q.heads, k.heads, *geometry.position_strides]
    for batch, token, head, channel in layouts:
        arguments += [batch // unit, token // unit, head // unit, channel]
    axis_maps = 0 if spec.num_axes == 1 else 1 if spec.second_axes is None else 2
    arguments += [unit, spec.head_dim, spec.offset, pairs, spec.pairing == "adjacent", axis_maps]
    arguments += [geometry.in_place, geometry.transpose, tile_heads, tile_pairs]
    return grid, tuple(arguments)


def _on_gpu(grid: Grid, constants: Constants, arguments: tuple[float, ...], device: int) -> Launch:
    driver = triton.runtime.driver.active
    constants_at = constants.tensor.data_ptr()
    # Triton's look-up of a binary costs more than a launch. Between calls, only the alignment of
    # the addresses can change its answer, so the answer for aligned ones is kept.
    aligned: Any = None

    def launch(positions: Tensor, q: Tensor, k: Tensor, q_out: Tensor, k_out: Tensor) -> None:
        nonlocal aligned
        stream = driver.get_current_stream(device)
        at = q.data_ptr(), k.data_ptr(), q_out.data_ptr(), k_out.data_ptr()
        is_aligned = not (at[0] | at[1] | at[2] | at[3]) % _VECTOR_BYTES
        # Triton compiles for the current device and launches there, wherever the tensors are.
        with torch.cuda.device(device):
            constants.keep_for(stream)
            if is_aligned and aligned is not None:
                aligned(positions.data_ptr(), *at, constants_at, *arguments, stream=stream)
                return
            tensors = positions, q, k, q_out, k_out, constants.tensor
            binary = triton_kernel.rotate[grid](*tensors, *arguments, **OPTIONS)
            if is_aligned:
                aligned = binary[grid]

    return launch
