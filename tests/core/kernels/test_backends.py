"""The choice of kernel, and what the native one promises besides its values."""

import importlib.util
import sys
import threading
import tracemalloc
import warnings
from types import SimpleNamespace

import pytest
import torch
from support.float64 import assert_rotated
from support.rotations import AWKWARD, SPECS, inputs
from torch.utils._python_dispatch import TorchDispatchMode

from ropecore import RopeError, RopeWarning, Rotary
from ropecore.extension import load_extension
from ropecore.kernels import angles, backend_for, backends, cpu, launch_cache, reference
from ropecore.kernels.operands import Operands, Options


@pytest.fixture
def cold(monkeypatch):
    """Nothing has been prepared or warned of yet."""
    monkeypatch.setattr(backends, "_warned", set())
    launch_cache.forget_calls()
    yield
    launch_cache.forget_calls()


@pytest.mark.parametrize(
    ("where", "dtype", "expected"),
    [
        ("cpu", torch.float32, "native"),
        ("cpu", torch.bfloat16, "native"),
        ("cpu", torch.float64, "torch"),
        ("meta", torch.float16, "torch"),
    ],
)
def test_defaults_for_tensors(where, dtype, expected):
    assert backend_for(torch.empty(1, dtype=dtype, device=where)) == expected


def test_defaults_for_other_devices():
    pytest.importorskip("triton")
    assert backends.choose(torch.device("cuda", 0), torch.float16) == "triton"
    assert backends.choose(torch.device("mps"), torch.float16) == "torch"


def test_the_settings_take_effect_on_the_next_call(cold, monkeypatch):
    used = []

    def launch_named(name):
        return lambda *tensors: used.append(name)

    monkeypatch.setattr(reference, "prepare", lambda *_: launch_named("torch"))
    monkeypatch.setattr(cpu, "prepare", lambda *_: launch_named(cpu.instruction_set()))
    rope, tensors = Rotary(AWKWARD), inputs(AWKWARD, 2)
    rope(*tensors)
    monkeypatch.setenv("ROPECORE_CPU_ISA", "portable")
    rope(*tensors)
    monkeypatch.setenv("ROPECORE_BACKEND", " Torch ")
    rope(*tensors)
    assert used == [load_extension().kernel_names()[0], "portable", "torch"]


def test_the_instruction_set_is_a_cap(monkeypatch):
    monkeypatch.setattr(load_extension(), "kernel_names", lambda: ["avx2", "portable"])
    monkeypatch.setenv("ROPECORE_CPU_ISA", "avx512")
    assert cpu.instruction_set() == "avx2"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ROPECORE_BACKEND", "cuda", "'cuda'; use one of native, triton, torch"),
        ("ROPECORE_BACKEND", "triton", "TRITON_INTERPRET=1|not installed"),
        ("ROPECORE_CPU_ISA", "sse2", "'sse2'; use one of avx512, avx2, portable"),
    ],
)
def test_settings_that_cannot_be_honoured(cold, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(RopeError, match=f"{name} is .*({message})"):
        Rotary(AWKWARD)(*inputs(AWKWARD, 2))


def test_the_native_kernel_is_never_given_a_gpu_address(monkeypatch):
    monkeypatch.setenv("ROPECORE_BACKEND", "native")
    with pytest.raises(RopeError, match="not on cuda"):
        backends.choose(torch.device("cuda"), torch.float32)


def test_without_the_extension_torch_takes_over_with_one_warning(cold, monkeypatch):
    monkeypatch.setattr(backends, "load_extension", lambda: None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for tokens in (2, 3):
            positions, q, k = inputs(AWKWARD, tokens)
            assert_rotated(Rotary(AWKWARD)(positions, q, k)[0], AWKWARD, positions, q)
    assert [w.category for w in caught] == [RopeWarning]
    assert "was not built" in str(caught[0].message)


def test_without_triton_torch_takes_over_with_a_warning(cold, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.warns(RopeWarning, match="triton is not installed"):
        assert backends.choose(torch.device("cuda"), torch.float32) == "torch"


@pytest.mark.parametrize(
    ("capability", "message"),
    [((6, 1), "needs compute capability 7.0"), ((9, 0), "cannot start .*no C compiler")],
)
def test_where_triton_cannot_run_torch_takes_over(cold, monkeypatch, capability, message):
    def fail():
        raise RuntimeError("no C compiler")

    driver = pytest.importorskip("triton").runtime.driver
    monkeypatch.setattr(driver, "_active", SimpleNamespace(get_current_target=fail))
    monkeypatch.setattr(backends, "_gpu_obstacle", backends._gpu_obstacle.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    with pytest.warns(RopeWarning, match=message):
        assert backends.choose(torch.device("cuda"), torch.float32) == "torch"


def test_the_fixed_point_route_makes_no_float64_tensor(monkeypatch):
    dtypes = set()

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            out = function(*args, **kwargs or {})
            dtypes.add(getattr(out, "dtype", None))
            return out

    monkeypatch.setenv("ROPECORE_BACKEND", "torch")
    monkeypatch.setattr(angles, "FLOAT64_DEVICES", ())
    positions, q, k = inputs(AWKWARD, 2)
    with Record():
        launch_cache.with_outputs(Options(AWKWARD._text), Operands(positions / 3, q, k))
    assert torch.int64 in dtypes and torch.float64 not in dtypes


def test_the_native_kernel_releases_the_gil(cold):
    """With no forced switches, another thread can run only while this one has let go."""
    rope = Rotary(SPECS["half"])
    tensors = inputs(rope.spec, 1024, heads=(8, 2))
    rope.rotate_(*tensors)
    (launch,) = launch_cache._passed.values()
    _, words = launch_cache._signature(tensors, False, False)
    in_kernel, witnessed, go = False, [], threading.Event()

    def watch():
        while not go.wait(1e-4):
            if in_kernel:
                witnessed.append(True)

    def track(frame, event, function):
        nonlocal in_kernel
        in_kernel = event == "c_call" and function is launch.func

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)
    watcher.start()
    sys.setprofile(track)
    try:
        for _ in range(5000):
            if witnessed:
                break
            launch.func(*launch.args, tensors, words)
    finally:
        sys.setprofile(None)
        go.set()
        watcher.join()
        sys.setswitchinterval(interval)
    assert witnessed


def test_in_place_allocates_nothing_that_grows(cold):
    rope = Rotary(SPECS["sections"])
    tensors = inputs(rope.spec, 32768, heads=(1, 1), dtype=torch.bfloat16)
    rope.rotate_(*inputs(rope.spec, 2))
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        rope.rotate_(*tensors)
        _, python_peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        torch.empty(100, dtype=torch.uint8)  # shows that the profiler sees allocations
    assert python_peak < 32768
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == 100


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_in_place_leaves_the_peak_of_resident_memory_alone():
    """This also covers what the C code allocates. A table of cos and sin would take 160 MiB."""

    def peak_kib():
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    rope, q = Rotary(SPECS["half"]), torch.ones(327_680, 128, dtype=torch.bfloat16)
    positions = torch.arange(len(q))
    rope.rotate_(positions[:4096], q[:4096])
    try:
        with open("/proc/self/clear_refs", "w") as reset:
            reset.write("5")
    except OSError:
        pytest.skip("this system cannot reset the peak")
    before = peak_kib()
    rope.rotate_(positions, q)
    assert peak_kib() - before < 2048
    assert_rotated(q[-3:], rope.spec, positions[-3:], torch.ones_like(q[-3:]))
