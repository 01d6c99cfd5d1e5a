"""A pytest plugin that sends every native call to the Arm build, running under qemu-user."""

import ctypes
import shutil
import struct
import subprocess
import threading
from pathlib import Path

import pytest
import torch

from ropecore.kernels import cpu
from ropecore.kernels.geometry import SIZES_START
from ropecore.kernels.operands import Operands
from ropecore.kernels.values import check_values

SOURCES = Path(__file__).parents[3] / "ropecore" / "csrc"
KERNEL = ("job", "call", "kernel_portable")
COMPILER, DISASSEMBLER, QEMU = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump", "qemu-aarch64"


def build(program):
    if not all(map(shutil.which, (COMPILER, QEMU))):
        pytest.exit("Install Debian's gcc-aarch64-linux-gnu and qemu-user first.", 1)
    files = [Path(__file__).with_name("server.c"), *(SOURCES / f"{name}.c" for name in KERNEL)]
    flags = ["-O2", "-ffp-contract=off", "-static", f"-I{SOURCES}"]
    subprocess.run([COMPILER, *flags, *files, "-lm", "-o", program], check=True)
    code = subprocess.check_output([DISASSEMBLER, "-d", program], text=True)
    assert all(f"{neon}\tv" in code for neon in ("fmla", "fcvtl", "fcvtn")), "not vectorised"


def exchange(server, packed, operands, words):
    """Send the tensors' whole storages, so that a stray write comes back too."""
    tensors = [x for x in operands if torch.is_tensor(x)]
    storages = {x.untyped_storage().data_ptr(): x.untyped_storage().nbytes() for x in tensors}
    if sum(storages.values()) > 2**30:
        pytest.skip("gigabytes of storage cannot go through a pipe")
    starts, memory = {}, b""
    for address, size in storages.items():
        starts[address] = len(memory) - address
        memory += ctypes.string_at(address, size) if size else b""
    arguments = [
        struct.pack("q", x.data_ptr() + starts[x.untyped_storage().data_ptr()])
        if torch.is_tensor(x)
        else struct.pack("d", x or 0)
        for x in Operands(*operands)
    ]
    shape, stages, axes = packed
    size = struct.pack("q", len(memory))
    server.stdin.write(
        b"".join([shape, size, *arguments, words[SIZES_START:], stages, axes, memory])
    )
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
        def launch(operands, words):
            check_values(Operands(*operands))
            with lock:
                calls.append(exchange(server, cpu.pack(spec, geometry), operands, words))

        return launch

    with (
        subprocess.Popen([QEMU, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(cpu, "prepare", prepare)
        yield
    assert calls, "no call reached the Arm build"
