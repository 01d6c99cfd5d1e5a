"""Times the CPU kernel beside its peers and the limit, and prints a Markdown table."""

import argparse
import os
import time

import torch
from cpu_cases import CASES, HEAD_DIM, Case, missed_targets, tensors
from cpu_contenders import contenders
from timing import keep_freed_pages, median_seconds

import ropecore
from ropecore.kernels.cpu import instruction_set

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


def plot(results: dict[Case, dict[str, float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    labels = {**PEERS, "ropecore": "ropecore", "limit": "one in-place pass"}
    styles = dict(zip(labels, ("C1o-", "C4o-", "C2o-", "C0o-", "k--"), strict=True))
    for panel, dtype in zip(
        figure.subplots(1, 3, sharey=True), ("bf16", "fp16", "fp32"), strict=True
    ):
        series = {c.tokens: s for c, s in results.items() if c == Case(c.tokens, dtype=dtype)}
        for name, label in labels.items():
            points = {
                t: seconds[name] / t * 1e6 for t, seconds in series.items() if name in seconds
            }
            panel.loglog(points.keys(), points.values(), styles[name], label=label, markersize=4)
        panel.set(title=dtype, xlabel="tokens")
        panel.grid(alpha=0.3)
    figure.axes[0].set_ylabel("microseconds per token (lower is faster)")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=len(labels))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--plot", metavar="FILE", help="draw time against tokens")
    options = parser.parse_args()
    keep_freed_pages()
    torch.manual_seed(0)
    print(f"{instruction_set()} kernel, torch {torch.__version__}, {ALL_THREADS} threads in all\n")
    columns = ["Case", "Tokens", "µs", "Time over the limit"]
    columns += [f"Speed-up: {label}" for label in PEERS.values()]
    print(f"| {' | '.join(columns)} | Missed target |\n|---|{'--:|' * (len(columns) - 1)}---|")
    results = {}
    for case in CASES:
        if options.only in case.name:
            results[case] = measure(case)
            print(row(case, results[case]), flush=True)
    if options.plot:
        plot(results, options.plot)
    if not options.only:
        del os.environ["ROPECORE_CPU_ISA"]
        print("\n| Tokens | ns per token |\n|--:|--:|")
        for tokens in (4096, 32768, 327_680):
            print(f"| {tokens:,} | {nanoseconds_per_token(tokens):.0f} |")


if __name__ == "__main__":
    main()
