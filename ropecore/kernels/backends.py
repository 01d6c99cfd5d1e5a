"""Chooses the kernel for a device and dtype."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, Protocol, cast

import torch
from torch import Tensor

from ropecore.errors import RopeError, show, warn
from ropecore.extension import load_extension, why_missing
from ropecore.kernels.geometry import Geometry
from ropecore.spec import RotarySpec

BackendName = Literal["native", "triton", "torch"]

# Takes a call's operands, of which absent ones at the end may be left out, and its `WORDS`. Apart
# from those, the call has the geometry that the launch was prepared for.
Launch = Callable[[Sequence[Any], bytes], None]

_MODULES = {"native": "cpu", "triton": "triton.launch", "torch": "reference"}
_SETTINGS = ("ROPECORE_BACKEND", "ROPECORE_CPU_ISA")
_warned: set[str] = set()


class Backend(Protocol):
    def prepare(self, spec: RotarySpec, geometry: Geometry) -> Launch:
        """Do once all the work that calls with this spec and layout share.

        The spec is fixed, unless the call has `lengths`. Triton takes `peak` in their place too.
        """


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
        warn_of_fallback(obstacle)
        return "torch"
    return name


def warn_of_fallback(obstacle: str, detail: str = "") -> None:
    """Warn once of each obstacle, whatever its details."""
    if obstacle not in _warned:
        _warned.add(obstacle)
        warn(
            f"ropecore uses its slower torch kernel, because {obstacle}{detail and f' ({detail})'}."
        )


def backend(name: BackendName) -> Backend:
    return cast(Backend, importlib.import_module(f"ropecore.kernels.{_MODULES[name]}"))


def _obstacle(name: BackendName, device: torch.device) -> str | None:
    if name == "native":
        if device.type != "cpu":
            return f"the native kernel runs on CPU tensors, not on {device}"
        if load_extension() is None:
            return why_missing()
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


def read_settings() -> object:
    """A value that changes with the choice of kernel. csrc/signature.c reads the same variables."""
    return tuple(map(os.environ.get, _SETTINGS))
