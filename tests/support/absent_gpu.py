"""Runs the real launcher and Triton's real compiler for a GPU that is not there.

Only the driver is replaced: a launch is recorded, with its binary, instead of being run.
"""

import contextlib
from collections import defaultdict
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from ropecore.kernels import backends, launch_cache
from ropecore.kernels.triton import backward, forward

KERNELS = (forward.forward, backward.backward, backward.add_parts)
TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "sm_100": GPUTarget("cuda", 100, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}


class Driver:
    """Triton's driver and torch.cuda's state in one. CPU tensors stand for those of its device."""

    def __init__(self, target):
        self.target, self.launches, self.recorded_streams = target, [], []
        self.device, self.stream, self.capturing = "another device", 7, False
        self.utils = SimpleNamespace(
            load_binary=lambda *_: (object(), object(), 0, 0, 1024),
            unload_module=lambda module: None,
            get_device_properties=lambda device: {"max_shared_mem": 48 << 10},
        )

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return self.device

    def get_current_stream(self, device):
        return self.stream

    def launcher_cls(self, source, metadata):
        def record(x, y, z, stream, function, packed, launch_metadata, on_enter, on_exit, *values):
            self.launches.append(
                SimpleNamespace(
                    grid=(x, y, z),
                    device=self.device,
                    stream=stream,
                    hash=metadata.hash,
                    values=[v.data_ptr() if torch.is_tensor(v) else v for v in values],
                )
            )

        return record

    @contextlib.contextmanager
    def on_device(self, device):
        before, self.device = self.device, device
        yield
        self.device = before

    def binary(self, launch):
        compiled = [x for each in KERNELS for x in each.device_caches[launch.device][0].values()]
        return next(binary for binary in compiled if binary.metadata.hash == launch.hash)


@contextlib.contextmanager
def pretend(target, monkeypatch):
    driver = Driver(TARGETS[target])
    with monkeypatch.context() as patch:
        patch.setattr(triton.runtime.driver, "_active", driver)
        for kernel in KERNELS:
            patch.setattr(kernel, "device_caches", defaultdict(kernel.create_binder))
        patch.setattr(backends, "choose", lambda device, dtype: "triton")
        patch.setattr(torch.cuda, "device", driver.on_device)
        patch.setattr(torch.cuda, "current_device", driver.get_current_device)
        patch.setattr(torch.cuda, "current_stream", lambda: driver.stream)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: driver.capturing)
        patch.setattr(torch.Tensor, "record_stream", lambda _, s: driver.recorded_streams.append(s))
        launch_cache.forget_calls()
        try:
            yield driver
        finally:
            launch_cache.forget_calls()
            for binaries, *_ in (x for each in KERNELS for x in each.device_caches.values()):
                for binary in binaries.values():
                    binary.module = None  # Or Triton would ask the real driver to unload it.
