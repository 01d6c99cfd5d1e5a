"""A pytest plugin that sends every native call to the Arm build, running under qemu-user."""

import ctypes
import shutil
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from ropecore.kernels import cpu

SOURCES = Path(__file__).parents[3] / "ropecore" / "csrc"
COMPILER, DISASSEMBLER, QEMU = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump", "qemu-aarch64"


def build(program):
    if not all(map(shutil.which, (COMPILER, QEMU))):
        pytest.exit("Install Debian's gcc-aarch64-linux-gnu and qemu-user first.", 1)
    files = [Path(__file__).with_name("server.c"), SOURCES / "job.c", SOURCES / "kernel_portable.c"]
    flags = ["-O3", "-ffp-contract=off", "-static", f"-I{SOURCES}"]
    subprocess.run([COMPILER, *flags, *files, "-lm", "-o", program], check=True)
    code = subprocess.check_output([DISASSEMBLER, "-d", program], text=True)
    assert all(f"{neon}\tv" in code for neon in ("fmla", "fcvtl", "fcvtn")), "not vectorised"


def exchange(server, packed, tensors):
    """Send the tensors' whole storages, so that a stray write comes back too."""
    storages = {x.untyped_storage().data_ptr(): x.untyped_storage().nbytes() for x in tensors}
    if sum(storages.values()) > 2**30:
        pytest.skip("gigabytes of storage cannot go through a pipe")
    starts, memory = {}, b""
    for address, size in storages.items():
        starts[address] = len(memory) - address
        memory += ctypes.string_at(address, size) if size else b""
    offsets = [x.data_ptr() + starts[x.untyped_storage().data_ptr()] for x in tensors]
    shape, scale, inv_freq, axes = packed
    header = struct.pack("d6q", scale, len(memory), *offsets)
    server.stdin.write(b"".join([shape, header, inv_freq, axes, memory]))
    server.stdin.flush()
    answer = server.stdout.read(len(memory))
    assert len(answer) == len(memory), "the Arm build crashed"
    for address, size in storages.items():
        ctypes.memmove(address, answer[starts[address] + address :], size)


@pytest.fixture(scope="session", autouse=True)
def arm_kernel(tmp_path_factory):
    build(program := tmp_path_factory.mktemp("arm") / "server")
    lock, calls = threading.Lock(), []

    def prepare(spec, geometry):
        def launch(*tensors):
            with lock:
                calls.append(exchange(server, cpu.pack(spec, geometry), tensors))

        return launch

    with (
        subprocess.Popen([QEMU, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(cpu, "prepare", prepare)
        yield
    assert calls, "no call reached the Arm build"
