"""Chooses the kernel for a device and dtype."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Callable
from functools import cache
from typing import Literal, Protocol, cast

import torch
from torch import Tensor

from ropecore.errors import RopeError, show, warn
from ropecore.extension import load_extension
from ropecore.kernels.geometry import Geometry
from ropecore.spec import RotarySpec

BackendName = Literal["native", "triton", "torch"]

# Takes positions, q, k, q_out and k_out, which have the geometry that it was prepared for. The
# outputs are the inputs when in place. Without k, q stands in for it, and k has no heads.
Launch = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], None]

_MODULES = {"native": "native", "triton": "triton_launch", "torch": "reference"}
_SETTINGS = ("ROPECORE_BACKEND", "ROPECORE_CPU_ISA")


class Backend(Protocol):
    def prepare(self, spec: RotarySpec, geometry: Geometry) -> Launch:
        """Do once all the work that calls with this spec and geometry share. Neither is empty."""


def backend_for(tensor: Tensor) -> BackendName:
    """The kernel that would rotate this tensor: "native", "triton" or "torch".

    `ROPECORE_BACKEND` forces one. float64 always takes "torch", the only one that computes in it.
    """
    return choose(tensor.device, tensor.dtype)


def choose(device: torch.device, dtype: torch.dtype) -> BackendName:
    forced = os.environ.get("ROPECORE_BACKEND", "").strip().lower()
    if forced and forced not in _MODULES:
        raise RopeError(f"ROPECORE_BACKEND is {show(forced)}; use one of {', '.join(_MODULES)}.")
    if dtype == torch.float64 or device.type == "meta" or forced == "torch":
        return "torch"
    name = cast(
        BackendName, forced or {"cpu": "native", "cuda": "triton"}.get(device.type, "torch")
    )
    if obstacle := _obstacle(name, device):
        if forced:
            raise RopeError(f"ROPECORE_BACKEND is {forced!r}, but {obstacle}.")
        _warn_once(f"ropecore uses its slower torch kernel, because {obstacle}.")
        return "torch"
    return name


def backend(name: BackendName) -> Backend:
    return cast(Backend, importlib.import_module(f"ropecore.kernels.{_MODULES[name]}"))


def _obstacle(name: BackendName, device: torch.device) -> str | None:
    if name == "native":
        if device.type != "cpu":
            return f"the native kernel runs on CPU tensors, not on {device}"
        if load_extension() is None:
            return "the native kernel was not built. Install gcc or clang, then reinstall ropecore"
    if name == "triton":
        if importlib.util.find_spec("triton") is None:
            return "triton is not installed"
        if device.type == "cuda" and torch.cuda.is_available():
            return _gpu_obstacle(device)
        if device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            return f"Triton runs on {device} tensors only with TRITON_INTERPRET=1"
    return None


@cache
def _gpu_obstacle(device: torch.device) -> str | None:
    if torch.cuda.get_device_capability(device) < (7, 0):
        return f"Triton needs compute capability 7.0, and {device} is older"
    try:
        # Triton builds its driver on first use, which needs a C compiler and Python's headers.
        importlib.import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:
        return f"Triton cannot start ({type(error).__name__}: {error})"
    return None


_warn_once = cache(warn)


def _read_settings() -> object:
    return tuple(map(os.environ.get, _SETTINGS))


# Every call reads the settings, and os.environ would add a quarter to a one-token call.
read_settings: Callable[[], object] = getattr(load_extension(), "read_settings", _read_settings)
