"""Times the step on other models' shapes, for each byte that it moves, over Qwen3's time.

It takes bfloat16 and one CPU thread, checks each result against float64, and prints Markdown.
"""

import argparse
import os
import time
from typing import Any, NamedTuple

import torch

import ropecore
from ropecore.kernels.cpu import instruction_set
from ropecore_tools.cli.timing import keep_freed_pages, median_seconds
from ropecore_tools.cli.workload import Shape, Workload

QKV_BYTES = {"in cache": 3 << 20, "from memory": 96 << 20}
QUARTER = {
    "rotary_dim": 64,
    "rope_scaling": {"mrope_section": [11, 11, 10], "mrope_interleaved": True},
}


class Case(NamedTuple):
    heads: tuple[int, int]
    head_dim: int
    target: float
    norm: dict[str, Any] | None = None  # the fields of an AttentionSpec
    rope: dict[str, Any] | None = None
    cache: torch.dtype | None = torch.bfloat16


RMS = {"norm": "rms"}
BASE = Case((32, 8), 128, 1, RMS)
CASES = {
    "Phi-3, no norm": Case((32, 32), 96, 1.3),
    "gpt-oss, no norm": Case((64, 8), 64, 1.3),
    "Qwen3.5, a quarter rotates": Case((16, 4), 256, 1.3, RMS | {"weight_offset": 1.0}, QUARTER),
    "OLMo 2, norm across heads": Case((32, 32), 128, 1.3, RMS | {"across_heads": True}),
    "Cohere, layer norm": Case((64, 8), 128, 1.5, {"norm": "layer"}, {"pairing": "adjacent"}),
    "Qwen3-VL's tower": Case((16, 16), 72, 1.5, cache=None),
    "Qwen2-VL's tower": Case((16, 16), 80, 1.5, cache=None),
    "One rank of eight": Case((8, 1), 128, 1.8, RMS),
    "float8 cache": Case((32, 8), 128, 1.8, RMS, cache=torch.float8_e4m3fn),
}


def workload(case: Case, tokens: int) -> Workload:
    size, norm = case.head_dim, case.norm or {}
    shapes = {
        f"{side}_weight": (size * (heads if norm.get("across_heads") else 1),)
        for side, heads in zip("qk", case.heads, strict=True)
        if norm
    }
    spec = ropecore.get_rope(head_dim=size, **case.rope or {}).spec
    step = ropecore.AttentionSpec(head_dim=size, softmax_scale=1, shapes=shapes, spec=spec, **norm)
    shape, cpu = Shape(*case.heads, size if case.cache else 0), torch.device("cpu")
    return Workload(step, shape, tokens, torch.bfloat16, cpu, cache_dtype=case.cache)


def sized(case: Case, qkv_bytes: int) -> Workload:
    error, limit = workload(case, 64).check()
    assert error <= limit, f"{case} differs from float64 by {error}"
    heads = case.heads[0] + case.heads[1] * (2 if case.cache else 1)
    work = workload(case, qkv_bytes // (2 * heads * case.head_dim))
    work.settle()
    return work


def measure(kernels: list[str]) -> dict[str, dict[str, float]]:
    """For each column, each case's ratio."""
    columns = {f"{kernel}, {where}": {} for kernel in kernels for where in QKV_BYTES}
    for where, qkv_bytes in QKV_BYTES.items():
        base = sized(BASE, qkv_bytes)
        for name, case in CASES.items():
            work = sized(case, qkv_bytes)
            for kernel in kernels:
                os.environ["ROPECORE_CPU_ISA"] = kernel
                ours, its = median_seconds({"ours": work.fused, "base": base.fused}).values()
                ratio = ours / work.bytes_moved / (its / base.bytes_moved)
                columns[f"{kernel}, {where}"][name] = ratio
    return columns


def new_count_over_repeated() -> float:
    """The same calls twice: only the first time are their counts new."""
    work = workload(Case((1, 1), 128, 1, RMS), 200)

    def call(tokens: int) -> Any:
        positions, (q, k, v) = (
            work.positions[:, :tokens],
            (x[:tokens] for x in (work.q, work.k, work.v)),
        )
        write = work.write._replace(slots=work.write.slots[:tokens], v=v)
        return lambda: work.step.rotary.rotate_(positions, q, k, norm=work.norm, write=write)

    call(200)()
    calls = [call(tokens) for tokens in range(2, 130)]
    return seconds_of(calls) / seconds_of(calls)


def seconds_of(calls: list[Any]) -> float:
    start = time.thread_time()
    for call in calls:
        call()
    return time.thread_time() - start


def plot(columns: dict[str, dict[str, float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    panel, height = figure.subplots(), 0.8 / len(columns)
    colors = ("#1f77b4", "#9ecae1", "#ff7f0e", "#fdd0a2")
    for index, (label, ratios) in enumerate(columns.items()):
        rows = [row - 0.4 + height * (index + 0.5) for row in range(len(CASES))]
        panel.barh(rows, ratios.values(), height, color=colors[index], label=label)
    targets = [case.target for case in CASES.values()]
    panel.plot(targets, range(len(CASES)), "k|", markersize=24, label="target")
    panel.axvline(1, color="0.4", linestyle=":")
    panel.set_yticks(range(len(CASES)), CASES)
    panel.set_xlabel("time for each byte, over Qwen3's (lower is faster)")
    panel.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=len(columns) + 1, markerscale=0.5)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", help="draw the table")
    options = parser.parse_args()
    keep_freed_pages()
    torch.set_num_threads(1)
    best, new_count = instruction_set(), new_count_over_repeated()
    columns = measure([best, "avx2"] if best == "avx512" else [best])
    print(f"| Shape | Heads | {' | '.join(columns)} | Target |")
    print(f"|---|---|{'--:|' * (len(columns) + 1)}")
    for name, case in CASES.items():
        ratios = [column[name] for column in columns.values()]
        cells = [f"**{x:.2f}**" if x > case.target else f"{x:.2f}" for x in ratios]
        heads = "{}+{} of {}".format(*case.heads, case.head_dim)
        print(f"| {name} | {heads} | {' | '.join(cells)} | {case.target} |")
    print(f"\nA new token count takes {new_count:.1f} times as long as a repeated one (target 2).")
    if options.plot:
        plot(columns, options.plot)


if __name__ == "__main__":
    main()
