"""Runs each test that asks for `backend` or `device` on every kernel that this machine has."""

import importlib
import os
import sys
from dataclasses import replace
from functools import cache
from unittest import mock

import pytest
import torch

from ropecore.extension import load_extension
from ropecore.kernels import angles, backend_for, cpu

_LAUNCHER = "ropecore.kernels.triton.launch"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
BACKENDS = [
    "torch",
    "torch-no-float64",
    *(f"native-{name}" for name in cpu.INSTRUCTION_SETS),
    pytest.param("triton-interpreted", marks=pytest.mark.slow),
    pytest.param("triton-cuda", marks=[pytest.mark.gpu, needs_gpu]),
]


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    for name in ("ROPECORE_BACKEND", "ROPECORE_CPU_ISA", "TRITON_INTERPRET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch, default_settings):
    kernel, _, variant = request.param.partition("-")
    monkeypatch.setenv("ROPECORE_BACKEND", kernel)
    if kernel == "native":
        # A missing extension fails the tests; only a missing instruction set skips them.
        if variant not in load_extension().kernel_names():
            pytest.skip(f"this processor has no {variant}")
        monkeypatch.setenv("ROPECORE_CPU_ISA", variant)
        assert cpu.instruction_set() == variant
    elif variant == "no-float64":
        monkeypatch.setattr(angles, "FLOAT64_DEVICES", ())
    elif variant == "interpreted":
        pytest.importorskip("triton")
        monkeypatch.setenv("TRITON_INTERPRET", "1")
        monkeypatch.setitem(sys.modules, _LAUNCHER, interpreted_launcher())
    assert backend_for(torch.empty(0, device="cuda" if variant == "cuda" else "cpu")) == kernel
    return request.param


@pytest.fixture
def device(backend):
    return torch.device("cuda" if backend == "triton-cuda" else "cpu")


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@cache
def interpreted_launcher():
    """Triton chooses to interpret at import, so a second import leaves the first for GPUs."""
    from triton.runtime.interpreter import InterpretedFunction, interpreter_builder

    # Most of the time would go to patching the language again in each inner call, and to tests for
    # overflow whose answers only a debug build reads.
    InterpretedFunction.__call__ = lambda self, *arguments: self.rewrite()(*arguments)
    interpreter_builder.options = replace(interpreter_builder.options, sanitize_overflow=False)
    importlib.import_module(_LAUNCHER)
    package = _LAUNCHER.rpartition(".")[0]
    compiled = {name: sys.modules[name] for name in sys.modules if name.startswith(package)}
    for name in compiled:
        del sys.modules[name]
    try:
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
            return importlib.import_module(_LAUNCHER)
    finally:
        sys.modules.update(compiled)
        sys.modules["ropecore.kernels"].triton = compiled[package]
