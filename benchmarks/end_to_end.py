"""What patching does to a whole transformers model: decoding, prefill and a training step.

    python benchmarks/end_to_end.py

Both sides are one model with random weights and no output layer, in eager mode. Their runs
alternate, and a ratio is the median over the rounds. A GPU runs every layer, by the wall clock.
A CPU runs four layers on one thread, by that thread's time.
"""

import argparse
import copy
import gc
import itertools
import platform
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

from ropecore import kernels
from ropecore.integrations.transformers import patch

# model type, layers, hidden size, MLP size, heads, key heads, head size
SHAPES = {
    "Qwen3-0.6B": ("qwen3", 28, 1024, 3072, 16, 8, 128),
    "SmolLM2-135M": ("llama", 30, 576, 1536, 9, 3, 64),
}
# For Qwen3-0.6B in bfloat16 on an H100, at 8192 tokens.
TARGETS = {"decoding": "1.25x", "prefill": "1.5x", "training": "1.3x", "memory": "0.8 of stock"}
CPU_LAYERS = 4
PROMPT, DECODED = 128, 16

Work = Callable[[], object]


def build(shape: str, dtype: torch.dtype, device: str) -> tuple[Any, Any]:
    """A stock and a patched model. They share their weights, and so their place in memory."""
    model_type, layers, hidden, intermediate, heads, key_heads, head_dim = SHAPES[shape]
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=1024,
        hidden_size=hidden,
        intermediate_size=intermediate,
        num_hidden_layers=CPU_LAYERS if device == "cpu" else layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=head_dim,
    )
    stock = transformers.AutoModel.from_config(config, dtype=dtype).to(device).eval()
    return stock, patch(copy.deepcopy(stock, {id(p): p for p in stock.parameters()}))


@torch.no_grad()
def decoding(model: Any, tokens: torch.Tensor) -> Work:
    output = model(tokens[:, :PROMPT], use_cache=True)
    # The cache goes back in under the name that it came out with, which differs by release.
    cache = {name: x for name, x in output.items() if isinstance(x, transformers.Cache)}
    return torch.no_grad()(lambda: [model(tokens[:, :1], **cache) for _ in range(DECODED)])


def prefill(model: Any, tokens: torch.Tensor) -> Work:
    return torch.no_grad()(lambda: model(tokens, use_cache=True))


def training(model: Any, tokens: torch.Tensor) -> Work:
    """Forward and backward, with no optimizer and no checkpointing."""
    model.zero_grad()
    return lambda: model(tokens, use_cache=False).last_hidden_state.mean().backward()


def seconds(work: Work, device: str) -> float:
    clock, wait = time.thread_time, torch.cpu.synchronize
    if device == "cuda":
        clock, wait = time.perf_counter, torch.cuda.synchronize
    wait()
    start = clock()
    work()
    wait()
    return clock() - start


def peak_bytes(model: Any, tokens: torch.Tensor, device: str) -> int:
    """The most that a training step holds at once, with the weights."""
    work = training(model, tokens)
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        work()
        return torch.cuda.max_memory_allocated()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = (event.nbytes() for event in events if event.name() == "[memory]")
    return int(max(itertools.accumulate(changes)) + sum(p.nbytes for p in model.parameters()))


def compare(timed: Callable[[int], float], budget: float, per: int) -> str:
    """The cells for stock, patched, and the speed-up with its quartiles."""
    timed(0), timed(1)
    rounds: list[dict[int, float]] = []
    while len(rounds) < 4 or sum(sum(each.values()) for each in rounds) < budget:
        rounds.append({side: timed(side) for side in ((1, 0) if len(rounds) % 2 else (0, 1))})
    stock, patched = (statistics.median(each[side] for each in rounds) for side in (0, 1))
    low, ratio, high = statistics.quantiles(each[0] / each[1] for each in rounds)
    return (
        f"{stock / per * 1e3:.1f} ms | {patched / per * 1e3:.1f} ms | "
        f"{ratio:.2f}x ({low:.2f} to {high:.2f})"
    )


def report(shape: str, dtype: str, options: argparse.Namespace) -> None:
    device, length = options.device, options.tokens
    models = build(shape, getattr(torch, dtype), device)
    tokens = torch.randint(1024, (1, length), device=device)

    def row(name: str, label: str, cells: str) -> None:
        target = TARGETS[name] if (shape, dtype) == ("Qwen3-0.6B", "bfloat16") else ""
        print(f"| {shape} | {dtype} | {label} | {cells} | {target} |", flush=True)

    gc.collect()
    gc.freeze()  # A full collection would land on one side.
    for phase, label, per in (
        (decoding, "decoding, each token", DECODED),
        (prefill, f"prefill, {length} tokens", 1),
        (training, f"training step, {length} tokens", 1),
    ):

        def timed(side: int, phase: Any = phase) -> float:
            return seconds(phase(models[side], tokens), device)

        row(phase.__name__, label, compare(timed, options.seconds, per))
    gc.unfreeze()
    stock, patched = (peak_bytes(model, tokens, device) / 2**20 for model in models)
    row(
        "memory",
        "its peak memory",
        f"{stock:.0f} MiB | {patched:.0f} MiB | {patched / stock:.2f} of stock",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a patched model beside the stock one.")
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--tokens", type=int, help="for prefill and training: 8192 on a GPU, and 512 on a CPU")
    add("--seconds", type=float, default=5, help="the least time for each row")
    add("--models", nargs="+", choices=SHAPES, default=list(SHAPES))
    add("--dtypes", nargs="+", choices=["bfloat16", "float16", "float32"], default=["bfloat16"])
    options = parser.parse_args()
    is_cpu = options.device == "cpu"
    options.tokens = options.tokens or (512 if is_cpu else 8192)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    cpu = f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), {CPU_LAYERS} layers"
    print(
        f"{cpu if is_cpu else torch.cuda.get_device_name()}, torch {torch.__version__}, "
        f"transformers {transformers.__version__}, "
        f"{kernels.backend_for(torch.empty(0, device=options.device))} kernel\n\n"
        "| Model | dtype | Phase | Stock | Patched | Ratio (quartiles) | Target on an H100 |\n"
        "|---|---|---|---|---|---|---|"
    )
    for shape, dtype in itertools.product(options.models, options.dtypes):
        report(shape, dtype, options)


if __name__ == "__main__":
    main()
