"""What patching does to the speed of a whole transformers model: prefill and decode.

    python benchmarks/end_to_end.py

Both sides are one model with random weights, on one thread. Their runs alternate, and the clock is
the process's CPU time. A ratio is the median over the rounds of stock time / patched time.
"""

import argparse
import copy
import gc
import platform
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

from ropecore import kernels
from ropecore.integrations.transformers import patch

# Four layers of each, and no output layer: every layer costs the same, and a model's fixed costs
# would only bring the ratios nearer to 1.
LAYERS = 4
SHAPES = {
    "SmolLM2-135M": ("llama", 576, 1536, 9, 3, 64),
    "Qwen3-0.6B": ("qwen3", 1024, 3072, 16, 8, 128),
}
DECODED = 8


def build(shape: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """A stock and a patched model. They share their weights, and so their place in memory."""
    model_type, hidden, intermediate, heads, key_heads, head_dim = SHAPES[shape]
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=1024,
        hidden_size=hidden,
        intermediate_size=intermediate,
        num_hidden_layers=LAYERS,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=head_dim,
    )
    stock = transformers.AutoModel.from_config(config, dtype=dtype).eval()
    return stock, patch(copy.deepcopy(stock, {id(p): p for p in stock.parameters()}))


def seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def run(model: Any, tokens: torch.Tensor) -> tuple[float, float]:
    """The time of the prefill, and that of each decoded token."""
    prefill, output = seconds(lambda: model(tokens, use_cache=True))
    # The cache goes back in under the name that it came out with, which differs by release.
    cache = {name: x for name, x in output.items() if isinstance(x, transformers.Cache)}
    decode, _ = seconds(lambda: [model(tokens[:, :1], **cache) for _ in range(DECODED)])
    return prefill, decode / DECODED


def compare(models: tuple[Any, Any], tokens: torch.Tensor, budget: float) -> list[str]:
    """The table's cells for prefill and for decode."""
    for model in models:
        run(model, tokens)
    rounds: list[dict[int, tuple[float, float]]] = []
    deadline = time.process_time() + budget
    while len(rounds) < 4 or time.process_time() < deadline:
        order = (1, 0) if len(rounds) % 2 else (0, 1)
        rounds.append({side: run(models[side], tokens) for side in order})
    cells = []
    for phase in (0, 1):
        stock, patched = ([each[side][phase] for each in rounds] for side in (0, 1))
        low, ratio, high = statistics.quantiles(s / p for s, p in zip(stock, patched, strict=True))
        cells.append(
            f"{statistics.median(stock) * 1e3:.1f} | {statistics.median(patched) * 1e3:.1f} | "
            f"{ratio:.2f}x ({low:.2f} to {high:.2f}) | {len(rounds)}"
        )
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a patched model beside the stock one.")
    parser.add_argument("--tokens", type=int, default=512, help="the length of the prompt")
    parser.add_argument("--seconds", type=float, default=15, help="CPU time for each model")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    tokens = torch.randint(1024, (1, options.tokens))
    print(
        f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), one thread, torch "
        f"{torch.__version__}, transformers {transformers.__version__}, "
        f"{kernels.backend_for(torch.empty(0))} kernel, {LAYERS} layers\n\n"
        "| Layers of | dtype | Phase | Stock, ms | Patched, ms | Speed-up (quartiles) | Rounds |\n"
        "|---|---|---|---|---|---|---|"
    )
    phases = f"prefill, {options.tokens} tokens", "decode, 1 token"
    for shape in SHAPES:
        for dtype in ("float32", "bfloat16"):
            models = build(shape, getattr(torch, dtype))
            gc.collect()
            gc.freeze()  # A full collection would land on one side.
            with torch.inference_mode():
                cells = compare(models, tokens, options.seconds)
            gc.unfreeze()
            for phase, cell in zip(phases, cells, strict=True):
                print(f"| {shape} | {dtype} | {phase} | {cell} |", flush=True)


if __name__ == "__main__":
    main()
