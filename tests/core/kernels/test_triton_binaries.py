"""What Triton compiles for each GPU, given the very arguments that the launcher passes."""

import re
import runpy
import subprocess
from itertools import cycle
from pathlib import Path

import pytest
import torch
from support.rotations import SPECS, STEPPED, inputs, normal, plain, split_fused

from ropecore import KVWrite, LengthStep, QKNorm, Rotary
from ropecore.spec import DynamicNTK

triton = pytest.importorskip("triton")
absent_gpu = pytest.importorskip("support.absent_gpu")
pytestmark = pytest.mark.slow
SHAPES = runpy.run_path(f"{Path(__file__).parents[3]}/benchmarks/gpu_shapes.py")["SHAPES"]


def in_place(rope, positions, q, k):
    rope.rotate_(positions, q, k)


def fused(rope, positions, q, k):
    qkv = normal(2, 3, 48 * rope.head_dim, dtype=q.dtype)
    rope.rotate_(positions, *split_fused(qkv, rope.head_dim, (32, 8)))


def heads_first(rope, positions, q, k):
    rope(positions, *(x.transpose(1, 2).contiguous() for x in (q, k)), heads_first=True)


def fractional(rope, positions, q, k):
    rope(positions.double() / 3, q, k)


def backward(rope, positions, q, k):
    torch.autograd.backward(rope(positions, q.requires_grad_(), k.requires_grad_()), (q, k))


def served(rope, positions, q, k, cache_dtype=None, **fields):
    """Norm, rotation and paged cache write, on a fused qkv."""
    q, k, v = normal(6, 48, rope.head_dim, dtype=q.dtype).split([32, 8, 8], 1)
    weight = normal(rope.head_dim, dtype=q.dtype)
    caches = torch.zeros(2, 4, 16, 8, rope.head_dim, dtype=cache_dtype or q.dtype)
    write = KVWrite(torch.arange(6), caches[0], v, caches[1], **fields)
    rope.rotate_(positions.flatten(1), q, k, norm=QKNorm(weight, weight), write=write)


def trained(rope, positions, q, k, shape=(), **fields):
    weights = [normal(*(x.shape[-2:] if shape else x.shape[-1:]), dtype=q.dtype) for x in (q, k)]
    norm = QKNorm(*(weight.requires_grad_() for weight in weights), **fields)
    torch.autograd.backward(rope(positions, q, k, norm=norm), (q, k))


def trained_across_heads(rope, positions, q, k):
    trained(rope, positions, q, k, shape="by head", across_heads=True)


def shifted(rope, positions, q, k):
    cache = torch.zeros(4, 16, 8, rope.head_dim, dtype=q.dtype)
    rope.shift_(positions, positions + 1, cache, slots=torch.arange(6).view(2, 3))


COMMON = [
    (SPECS["half"], torch.bfloat16, served),
    (SPECS["half"], torch.bfloat16, trained),
    (SPECS["adjacent"], torch.bfloat16, trained_across_heads),
    (plain(256, 32, axes=[0, 1, 2, 0] * 8), torch.bfloat16, served),
    (plain(128, blocks=2), torch.float16, shifted),
    (SPECS["half"], torch.bfloat16, in_place),
    (SPECS["half"], torch.float32, heads_first),
    (SPECS["sections"], torch.bfloat16, backward),
    (SPECS["partial-adjacent"], torch.bfloat16, fused),
    (SPECS["partial-half"], torch.float16, heads_first),
    (SPECS["offset"], torch.bfloat16, fractional),
    (SPECS["second-axes"], torch.float16, fused),
    (plain(64), torch.float16, fused),
    (plain(256), torch.bfloat16, in_place),
]


@pytest.fixture
def gpu(request, monkeypatch):
    with absent_gpu.pretend(getattr(request, "param", "sm_90"), monkeypatch) as driver:
        yield driver


def spilled(binary, tmp_path):
    if "amdgcn" in binary.asm:
        pattern = r"\.(?:[sv]gpr_spill_count|private_segment_fixed_size):\s+(\d+)"
        amounts = re.findall(pattern, binary.asm["amdgcn"])
    else:
        (path := tmp_path / "kernel.cubin").write_bytes(binary.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path])
        amounts = re.findall(r"(?:STACK|LOCAL):(\d+)", usage.decode())
    assert len(amounts) >= 2
    return sum(map(int, amounts))


def access_widths(binary):
    """The bits of each load from global memory, and of each store."""
    if "amdgcn" in binary.asm:
        pattern, code = r"\b(?:buffer|global|flat)_{}_(\w+)", binary.asm["amdgcn"]
        names, widths = ("load", "store"), {"dwordx4": 128, "dwordx2": 64}
    else:
        pattern, code = r"\b{}\.E\.?(\w*)", binary.asm["sass"]
        names, widths = ("LDG", "STG"), {"128": 128, "64": 64}
    return ([widths.get(x, 32) for x in re.findall(pattern.format(n), code)] for n in names)


# The step of an engine goes to every GPU. The other calls take them in turn.
ON_GPUS = [(target, *COMMON[0]) for target in absent_gpu.TARGETS]
ON_GPUS += [(target, *case) for target, case in zip(cycle(absent_gpu.TARGETS), COMMON[1:])]


@pytest.mark.parametrize(
    ("gpu", "spec", "dtype", "call"),
    ON_GPUS,
    ids=[f"{g}-{s.rotary_dim}of{s.head_dim}-{s.pairing}-{c.__name__}" for g, s, _, c in ON_GPUS],
    indirect=["gpu"],
)
def test_common_shapes_have_wide_accesses_and_no_spills(gpu, spec, dtype, call, tmp_path):
    call(Rotary(spec), *inputs(spec, 2, 3, heads=(32, 8), dtype=dtype))
    for binary in map(gpu.binary, gpu.launches):
        assert spilled(binary, tmp_path) == 0
        if binary.name == "add_parts":  # It stores a few hundred values.
            continue
        loads, stores = access_widths(binary)
        narrow = [width for width in stores if width < 128]
        if call is trained and binary.name == "backward":
            assert len(narrow) <= 4  # It ends by storing its sums, a value or two for each thread.
        elif call is served and spec.rotary_dim == 64 and "amdgcn" in binary.asm:
            assert set(narrow) == {64}  # A quarter of eight heads cannot fill 64 threads.
        elif spec.head_dim == 80:
            assert len(narrow) <= len(stores) // 3  # Nor can its block of 8 pairs fill a warp.
        else:
            assert not narrow
        # Every value that is stored was loaded as widely, in float32 or a narrower type.
        assert loads.count(128) >= stores.count(128) // 2 > 0


@pytest.mark.parametrize("gpu", ["sm_90", "gfx942"], indirect=True)
@pytest.mark.parametrize("name", SHAPES)
def test_each_models_shape_fills_its_lanes_and_has_no_spills(gpu, name, tmp_path):
    shape = SHAPES[name]
    shape.step(6, torch.device("cpu")).call()
    (launch,) = gpu.launches
    binary, variant = gpu.binary(launch), launch.values[-1]
    assert spilled(binary, tmp_path) == 0
    sides = list(zip(shape.heads, (variant.q, variant.k), strict=False))
    used = sum(heads * (2 * side.pairs + side.rest) for heads, side in sides)
    assert used == sum(-(-heads // side.heads) * side.lanes for heads, side in sides)
    # Heads of 72 are aligned to 8 bytes only. A tile's small blocks may have narrower accesses.
    assert max(list(access_widths(binary))[1]) >= (64 if "72" in name else 128)


@pytest.mark.parametrize("gpu", ["gfx942"], indirect=True)
def test_the_further_operands_compile_without_spills(gpu, tmp_path):
    """A latent's norm, k to the cache alone, a float8 q, one side's norm, and lengths both ways."""
    rope = Rotary(plain(64, dynamic_ntk=DynamicNTK(16, 2.0), steps=[LengthStep(8, [0.5] * 32)]))
    positions, q, k = inputs(rope.spec, 6, heads=(16, 1), dtype=torch.bfloat16)
    latent, weight = normal(6, 1, 512, dtype=q.dtype), normal(64, dtype=q.dtype)
    caches = torch.zeros(4, 16, 1, 576, dtype=torch.float8_e4m3fnuz).split([64, 512], -1)
    write = KVWrite(torch.arange(6), caches[0], latent, caches[1], 0.5, 0.5, 1e-6, latent[0, 0])
    options = {"norm": QKNorm(k_weight=weight, only="k"), "lengths": positions[0]}
    out = torch.empty_like(q, dtype=caches[0].dtype), None
    rope(positions, q, k, write=write, out=out, q_scale=0.5, **options)
    rope(positions, q, norm=QKNorm(weight.requires_grad_()), lengths=positions[0])[0].backward(q)
    assert [spilled(gpu.binary(launch), tmp_path) for launch in gpu.launches] == [0] * 4


def test_an_unaligned_shape_compiles_to_narrow_accesses(gpu):
    Rotary(SPECS["odd"])(*inputs(SPECS["odd"], 2, dtype=torch.bfloat16))
    assert 128 not in list(access_widths(gpu.binary(gpu.launches[-1])))[1]


def test_the_rarer_branches_compile_without_spills(gpu, tmp_path):
    """Wide heads, other position types, strided channels, steps, float8 and every norm option."""
    spec = plain(608, 296, offset=8, pairing="adjacent")
    positions, q, k = inputs(spec, 2, dtype=torch.bfloat16)
    Rotary(spec)(positions.float(), q, k)
    Rotary(plain(304)).rotate_(positions.int(), q[..., ::2])
    Rotary(STEPPED)(*inputs(STEPPED, 2))
    rope, tensors = Rotary(SPECS["half"]), inputs(SPECS["half"], 2, 3, dtype=torch.bfloat16)
    served(rope, *tensors, torch.float8_e4m3fn, k_scale=0.5, v_scale=torch.ones(8))
    biases = {"q_bias": normal(128), "k_bias": normal(128)}
    trained(rope, *tensors, kind="layer", after_rotation=True, weight_offset=1.0, **biases)
    assert [spilled(gpu.binary(launch), tmp_path) for launch in gpu.launches] == [0] * 7


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90"], indirect=True)
@pytest.mark.parametrize("asked", [False, True])
def test_early_launch_waits_before_its_first_load(gpu, monkeypatch, asked):
    if asked:
        monkeypatch.setenv("ROPECORE_EARLY_LAUNCH", "1")
    served(Rotary(SPECS["half"]), *inputs(SPECS["half"], 2, 3, dtype=torch.bfloat16))
    binary = gpu.binary(gpu.launches[-1])
    before, wait, _ = binary.asm["ptx"].partition("griddepcontrol.wait")
    assert binary.metadata.launch_pdl == bool(wait) == (asked and gpu.target.arch == 90)
    assert not wait or "ld.global" not in before


@pytest.mark.parametrize(("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float16, "f16")])
def test_the_gpu_rounds_to_nearest_even_and_keeps_subnormals(monkeypatch, dtype, name):
    """The interpreter cannot show this: it rounds bfloat16 by other code."""
    with absent_gpu.pretend("sm_90", monkeypatch) as gpu:
        in_place(Rotary(SPECS["half"]), *inputs(SPECS["half"], 2, dtype=dtype))
        ptx = gpu.binary(gpu.launches[-1]).asm["ptx"]
    assert set(re.findall(rf"cvt\.(\w+)\.{name}(?:x2)?\.f32", ptx)) == {"rn"}
    assert not re.search(r"\.ftz|\.approx|\.f64", ptx)
    # Only instructions without a rounding mode may be fused by the assembler.
    assert "fma.rn.f32" in ptx and not re.search(r"\bmul\.f32", ptx)
