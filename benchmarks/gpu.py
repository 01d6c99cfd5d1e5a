"""Times ropecore on a GPU, beside compiled transformers, Liger if installed, and a device copy.

Calls are replayed from CUDA graphs, and large cases over more data than the L2 cache holds. The
last column is ropecore called from Python. A second table has the fused step's figures, each beside
its target for an H100, and a third has other models' shapes.
It exits with 1 when a target is missed.
`--device cpu` only tries this script out: it takes no graphs, and its figures mean nothing.
"""

import argparse
import contextlib
import importlib.util
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import fused
import torch
import torch._functorch.config
from cpu_cases import DTYPES, HEAD_DIM, SPECS, TOKENS, Case, tensors
from gpu_shapes import SHAPES
from torch import Tensor
from transformers.models.glm.modeling_glm import apply_rotary_pos_emb as apply_adjacent
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb as apply_half

import ropecore
from ropecore_tools.cli.timing import median_seconds

# The share of a copy's bandwidth to reach, and the fewest tokens for which that holds.
TARGET, TARGET_TOKENS = 0.85, 4096
# The most time for each byte, over that of the first shape.
SHAPE_TARGET = 1.25
UNCACHED_BYTES, MAX_DATA_SETS = 1 << 30, 100
COLUMNS = ("copy", "compiled", "Liger", "ropecore", "from Python")
CASES = [
    *(Case(tokens, spec) for spec in SPECS for tokens in TOKENS),
    *(Case(4096, dtype=dtype) for dtype in ("fp16", "fp32")),
    *(Case(4096, memory=memory) for memory in ("fused qkv", "heads first")),
    *(Case(tokens, call=c) for c in ("out of place", "backward") for tokens in (1, 4096, 32768)),
    Case(32768, heads=(3, 1)),
]

# Takes and returns q and k as [1, H, T, D].
Rotation = Callable[[Tensor, Tensor], Sequence[Tensor]]


def heads_first(case: Case, device: torch.device) -> list[Tensor]:
    return [x.transpose(0, 1)[None] for x in tensors(case, device)]


def rotations(case: Case, rope: ropecore.Rotary, positions: Tensor) -> dict[str, Rotation]:
    # The peers are given their cos and sin for free, and exact.
    per_pair = rope.cos_sin(positions, dtype=DTYPES[case.dtype], per_pair=True)
    table = [torch.cat([x, x], -1) for x in per_pair]
    torch.compiler.reset()
    apply = apply_adjacent if rope.spec.pairing == "adjacent" else apply_half
    compiled = torch.compile(apply, dynamic=False)
    ours = rope.rotate_ if case.call == "in place" else rope
    found: dict[str, Rotation] = {
        "compiled": lambda q, k: compiled(q, k, *table),
        "ropecore": lambda q, k: ours(positions, q, k, heads_first=True),
    }
    if positions.is_cuda and apply is apply_half and importlib.util.find_spec("liger_kernel"):
        from liger_kernel.transformers.rope import liger_rotary_pos_emb

        found["Liger"] = lambda q, k: liger_rotary_pos_emb(q, k, *table)
    return found


def as_call(case: Case, rotation: Rotation, data: list[Tensor]) -> Callable[[], Sequence[Tensor]]:
    if case.call != "backward":
        return lambda: rotation(*data)
    leaves = [x.clone().requires_grad_() for x in data]
    outputs = rotation(*leaves)
    return lambda: torch.autograd.grad(outputs, leaves, data, retain_graph=True)


def check_agreement(
    case: Case, rope: ropecore.Rotary, positions: Tensor, found: dict[str, Rotation]
) -> None:
    def in_float64(q: Tensor, k: Tensor) -> Sequence[Tensor]:  # which takes the torch kernel
        return rope(positions, q.double(), k.double(), heads_first=True)

    for name, rotation in found.items():
        data = heads_first(case, positions.device)
        expected = as_call(case, in_float64, data)()
        for got, want in zip(as_call(case, rotation, data)(), expected, strict=True):
            error = (got - want).abs().max().item()
            if not error <= 16 * torch.finfo(got.dtype).eps:
                sys.exit(f"{case.name}: {name} differs from float64 by {error}")


def as_one(calls: list[Callable[[], object]], graph: bool) -> Callable[[], object]:
    def run() -> object:
        return [call() for call in calls]  # All results live at once, so none reuses cached memory.

    run()
    if not graph:
        return run
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured, stream=torch.cuda.current_stream()):
        run()
    return lambda keep_alive=calls: captured.replay()


def measure(case: Case, device: torch.device) -> tuple[dict[str, float], int]:
    """The seconds of one call in each column, and the bytes that ropecore reads and then writes."""
    rope = ropecore.get_rope(head_dim=HEAD_DIM, base=1e6, **SPECS[case.spec])
    positions = torch.randint(100_000, (rope.spec.num_axes, 1, case.tokens), device=device)
    found = rotations(case, rope, positions)
    check_agreement(case, rope, positions, found)

    channels = rope.rotary_dim if case.call == "in place" else HEAD_DIM
    size = case.tokens * sum(case.heads) * channels * DTYPES[case.dtype].itemsize
    on_gpu = device.type == "cuda"
    count = min(max(UNCACHED_BYTES // size, 1), MAX_DATA_SETS) if on_gpu else 1
    data_sets = [heads_first(case, device) for _ in range(count)]
    each = {name: [as_call(case, f, data) for data in data_sets] for name, f in found.items()}
    each["copy"] = [torch.ones(size, dtype=torch.uint8, device=device).clone for _ in range(count)]
    calls = {name: as_one(some, graph=on_gpu) for name, some in each.items()}
    calls["from Python"] = as_one(each["ropecore"], graph=False)
    return seconds_each(calls, count, device), size


def seconds_each(calls: fused.Calls, count: int, device: torch.device) -> dict[str, float]:
    def clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    return {name: total / count for name, total in median_seconds(calls, clock).items()}


def rotation_alone(tokens: int, device: torch.device) -> fused.Calls:
    q, k = tensors(Case(tokens, memory="fused qkv"), device)
    positions, same_bytes = torch.arange(tokens, device=device), torch.cat([q, k], 1)
    return {"ropecore": lambda: fused.ROPE.rotate_(positions, q, k), "one pass": same_bytes.neg_}


class Target(NamedTuple):
    """The most that a call may take: in units of another call, or else in microseconds."""

    what: str
    make: Callable[[int, torch.device], fused.Calls]
    tokens: int
    call: str
    unit: str | None
    most: float
    replayed: bool = True


TARGETS = [
    Target("Norm, rotation and write", fused.serving, 4096, "ropecore", "one pass", 1.15),
    Target("Norm, rotation and write", fused.serving, 32768, "ropecore", "one pass", 1.15),
    Target("Norm, rotation and write", fused.serving, 1, "ropecore", None, 2),
    Target("The rotation alone", rotation_alone, 4096, "ropecore", "one pass", 1.05),
    Target(
        "Backward of norm and rotation", fused.training, 4096, "backward", "limit of backward", 1.4
    ),
    Target("The rotation, from Python", rotation_alone, 1, "ropecore", None, 14, False),
    Target("Norm, rotation and write, from Python", fused.serving, 1, "ropecore", None, 14, False),
    Target(
        "Norm and rotation with gradients on, from Python",
        fused.training,
        1,
        "forward",
        None,
        50,
        False,
    ),
]


def report_targets(targets: Sequence[Target], device: torch.device) -> list[Target]:
    print("\n| Call | Tokens | Measured | Target | Unit | |\n|---|--:|--:|--:|---|---|")
    on_gpu, missed = device.type == "cuda", []
    for target in targets:
        torch.compiler.reset()
        size = target.tokens * sum(fused.HEADS) * HEAD_DIM * 2
        count = min(max(UNCACHED_BYTES // size, 1), MAX_DATA_SETS) if on_gpu else 1
        data_sets = [target.make(target.tokens, device) for _ in range(count)]
        calls = {
            name: as_one([each[name] for each in data_sets], graph=on_gpu and target.replayed)
            for name in filter(None, (target.call, target.unit))
        }
        seconds = seconds_each(calls, count, device)
        figure = seconds[target.call] / (seconds[target.unit] if target.unit else 1e-6)
        missed += [target] * (figure > target.most)
        cells = [target.what, target.tokens, f"{figure:.2f}", target.most, target.unit or "µs"]
        print("|", " | ".join(map(str, cells)), "| missed |" if figure > target.most else "| |")
    return missed


def report_shapes(tokens: int, device: torch.device) -> list[str]:
    """Print each model's shape beside the first, and return those that miss the target."""
    print("\n| Shape | Tokens | µs | GB/s | Time for each byte | Target | |")
    print("|---|--:|--:|--:|--:|--:|---|")
    on_gpu, rates, missed = device.type == "cuda", [], []
    for name, shape in SHAPES.items():
        for got, exact in shape.step(min(tokens, 256), device).pairs():
            error = ((got.double() - exact).abs() / (exact.abs() + 1)).max().item()
            if not error <= torch.finfo(got.dtype).eps:
                sys.exit(f"{name} differs from float64 by {error}")
        steps = [shape.step(tokens, device)]
        count = min(2 * UNCACHED_BYTES // steps[0].bytes, MAX_DATA_SETS) if on_gpu else 1
        steps += [shape.step(tokens, device) for _ in range(count - 1)]
        calls = {name: as_one([step.call for step in steps], graph=on_gpu)}
        seconds = seconds_each(calls, len(steps), device)[name]
        rates.append(steps[0].bytes / seconds)
        figure = rates[0] / rates[-1]
        missed += [name] * (figure > SHAPE_TARGET)
        cells = [name, tokens, f"{seconds * 1e6:.1f}", f"{rates[-1] / 1e9:.0f}", f"{figure:.2f}"]
        cells += [SHAPE_TARGET, "missed" * (figure > SHAPE_TARGET)]
        print("|", " | ".join(map(str, cells)), "|")
    return missed


def report(cases: Sequence[Case], device: torch.device) -> list[Case]:
    """Print a table in microseconds, and return the cases that miss the target."""
    print("| Case | Tokens |", " | ".join(COLUMNS), "| GB/s | Of a copy |")
    print("|---" * (len(COLUMNS) + 4) + "|")
    missed = []
    for case in cases:
        # Backward runs many times on one graph.
        with torch._functorch.config.patch(donated_buffer=False):
            seconds, size = measure(case, device)
        share = seconds["copy"] / seconds["ropecore"]
        times = (f"{seconds[name] * 1e6:.1f}" if name in seconds else "" for name in COLUMNS)
        rate = f"{2 * size / seconds['ropecore'] / 1e9:.0f}"
        print("|", " | ".join([case.name, str(case.tokens), *times, rate, f"{share:.0%}"]), "|")
        if case.tokens >= TARGET_TOKENS and share < TARGET:
            missed.append(case)
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--tokens", type=int, nargs="+", choices=TOKENS, default=TOKENS)
    options = parser.parse_args()
    device, on_gpu = torch.device(options.device), options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU. Install a CUDA or ROCm build of it.")
    kernel = ropecore.kernels.backend_for(torch.empty(0, device=device))
    name = torch.cuda.get_device_name() if on_gpu else "CPU"
    print(f"{name}, torch {torch.__version__}, {kernel} kernel. Times are in microseconds.\n")
    # A backward pass runs on its forward's stream, and the default one cannot be captured.
    with torch.cuda.stream(torch.cuda.Stream()) if on_gpu else contextlib.nullcontext():
        missed = report([case for case in CASES if case.tokens in options.tokens], device)
        others = report_targets([each for each in TARGETS if each.tokens in options.tokens], device)
        slow = [report_shapes(n, device) for n in options.tokens if n >= TARGET_TOKENS]
    for case in missed:
        print(f"Below {TARGET:.0%} of a copy's bandwidth: {case.name}, {case.tokens} tokens")
    return int(bool(missed or others or any(slow)))


if __name__ == "__main__":
    sys.exit(main())
