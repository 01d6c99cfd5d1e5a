"""Times the CPU kernel beside its peers and the limit, and prints a Markdown table."""

import argparse
import os
import time

import torch
from cpu_cases import CASES, HEAD_DIM, SUMMARY, Case, missed_targets, tensors
from cpu_contenders import contenders

import ropecore
from ropecore_tools.cli.timing import keep_freed_pages, median_seconds

PEERS = {
    "transformers": "transformers",
    "compiled": "transformers, compiled",
    "onnxruntime": "ONNX Runtime",
}
ALL_THREADS = torch.get_num_threads()


def measure(case: Case) -> dict[str, float]:
    os.environ["ROPECORE_CPU_ISA"] = case.isa
    if case.threads == "all threads":
        torch.set_num_threads(ALL_THREADS)
        return median_seconds(contenders(case), time.perf_counter)
    torch.set_num_threads(1)
    return median_seconds(contenders(case))


def row(case: Case, seconds: dict[str, float]) -> str:
    ours = seconds["ropecore"]
    ratios = {peer: seconds[peer] / ours for peer in PEERS if peer in seconds}
    ratios["limit"] = ours / seconds["limit"]
    cells = [case.name, f"{case.tokens:,}", f"{ours * 1e6:,.{int(ours < 1e-4)}f}"]
    cells += [f"{ratios['limit']:.2f}", *(f"{ratios[p]:.1f}" if p in ratios else "" for p in PEERS)]
    return f"| {' | '.join(cells)} | {', '.join(missed_targets(case, ratios))} |"


def nanoseconds_per_token(tokens: int) -> float:
    rope, positions = ropecore.get_rope(head_dim=HEAD_DIM), torch.arange(tokens)
    q, k = (x.repeat(tokens // 4096, 1, 1) for x in tensors(Case(4096)))
    return median_seconds({"": lambda: rope.rotate_(positions, q, k)})[""] / tokens * 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--summary", action="store_true", help="run only the main cases")
    options = parser.parse_args()
    keep_freed_pages()
    torch.manual_seed(0)
    columns = ["Case", "Tokens", "µs", "Time over the limit"]
    columns += [f"Speed-up: {label}" for label in PEERS.values()]
    print(f"| {' | '.join(columns)} | Missed target |\n|---|{'--:|' * (len(columns) - 1)}---|")
    for case in SUMMARY if options.summary else CASES:
        if options.only in case.name:
            print(row(case, measure(case)), flush=True)
    if not options.only:
        del os.environ["ROPECORE_CPU_ISA"]
        torch.set_num_threads(1)
        counts = (4096, 32768, 327_680)
        times = ", ".join(f"{nanoseconds_per_token(n):.0f} ns among {n:,}" for n in counts)
        print(f"\nTime stays linear: one token takes {times}.")


if __name__ == "__main__":
    main()
