"""Times the fused norm and rotation beside diffusers' own, at the sizes of Flux and Wan.

On a CPU it takes one thread, in bfloat16. With `--device cuda` it also counts passes: our time over
that of copying q and k. It exits with 1 when a figure misses its target.
"""

import argparse
import gc
import sys
import time
import tracemalloc
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import torch
from diffusers.models.embeddings import apply_rotary_emb
from diffusers.models.transformers.transformer_flux import FluxPosEmbed
from diffusers.models.transformers.transformer_wan import WanAttnProcessor, WanRotaryPosEmbed
from torch import Tensor, nn

import ropecore
from ropecore_tools.cli.timing import keep_freed_pages, median_seconds

EAGER_TARGET, COMPILED_TARGET, PASSES_TARGET = 8, 1.5, 1.15
HEAD_DIM, EPS = 128, 1e-6
FLUX_TEXT, FLUX_GRID = 512, (1, 64, 64)  # 1024 x 1024 pixels
WAN_GRID = (21, 30, 52)  # 81 frames of 480 x 832 pixels


class Case(NamedTuple):
    """`theirs` is the model's norm and rotation of q and k. It is given its tables for free."""

    model: ropecore.Model
    positions: Tensor
    shape: tuple[int, ...]
    norms: list[nn.RMSNorm]
    theirs: Callable[[Tensor, Tensor], list[Tensor]]


def norms(width: int, device: torch.device) -> list[nn.RMSNorm]:
    made = [nn.RMSNorm(width, EPS, device=device, dtype=torch.bfloat16) for _ in "qk"]
    for norm in made:
        nn.init.uniform_(norm.weight, 0.5, 1.5)
    return made


def flux(device: torch.device, heads: int = 24) -> Case:
    model = ropecore.load({"_class_name": "FluxTransformer2DModel"})
    ids = model.axial_positions([FLUX_GRID], text_length=FLUX_TEXT).ids.to(device)
    tables, own = FluxPosEmbed(10_000, [16, 56, 56])(ids.T), norms(HEAD_DIM, device)

    def theirs(q: Tensor, k: Tensor) -> list[Tensor]:
        pairs = zip(own, (q, k), strict=True)
        return [apply_rotary_emb(norm(x), tables, sequence_dim=1) for norm, x in pairs]

    return Case(model, ids[:, None], (1, ids.shape[1], heads, HEAD_DIM), own, theirs)


def wan_tables(device: torch.device) -> Callable[[], Any]:
    rope = WanRotaryPosEmbed(HEAD_DIM, (1, 1, 1), 1024).to(device)
    latents = torch.empty(1, 1, *WAN_GRID, device=device)
    return lambda: rope(latents)


def wan(device: torch.device, heads: int = 12) -> Case:
    """The 1.3B model's heads."""
    model = ropecore.load({"_class_name": "WanTransformer3DModel"})
    ids = model.axial_positions([WAN_GRID]).ids.to(device)
    tables, own = wan_tables(device)(), norms(heads * HEAD_DIM, device)
    # Wan's rotation is a function inside its processor's.
    (code,) = (c for c in WanAttnProcessor.__call__.__code__.co_consts if isinstance(c, CodeType))
    apply = FunctionType(code, WanAttnProcessor.__call__.__globals__)

    def theirs(q: Tensor, k: Tensor) -> list[Tensor]:
        pairs = zip(own, (q, k), strict=True)
        return [apply(norm(x.flatten(2)).view_as(x), *tables) for norm, x in pairs]

    return Case(model, ids[:, None], (1, ids.shape[1], heads, HEAD_DIM), own, theirs)


def contenders(case: Case, device: torch.device) -> dict[str, Callable[[], Any]]:
    q, k = (torch.randn(case.shape, device=device, dtype=torch.bfloat16) for _ in "qk")
    weights = [norm.weight for norm in case.norms]
    norm = ropecore.QKNorm(*weights, eps=EPS, across_heads=len(weights[0]) > HEAD_DIM)
    rope, compiled = case.model.rotary(), torch.compile(case.theirs, dynamic=False)
    calls: dict[str, Callable[[], Any]] = {
        "ropecore": lambda: rope(case.positions, q, k, norm=norm),
        "eager": lambda: case.theirs(q, k),
        "compiled": lambda: compiled(q, k),
    }
    for name in ("eager", "compiled"):
        for ours, theirs in zip(calls["ropecore"](), calls[name](), strict=True):
            torch.testing.assert_close(ours, theirs, atol=0.06, rtol=0.03)
    return calls | {"copy": lambda: (q.clone(), k.clone())}


def row(what: str, figure: float, target: float, at_most: bool = False) -> bool:
    is_met = figure <= target if at_most else figure >= target
    bound = f"{'at most' if at_most else 'at least'} {target}"
    print(f"| {what} | {figure:,.2f} | {bound} | {'' if is_met else 'missed'} |", flush=True)
    return is_met


def rotation_rows(name: str, case: Case, device: torch.device) -> list[bool]:
    def gpu_clock() -> float:
        torch.cuda.synchronize()
        return time.perf_counter()

    calls = contenders(case, device)
    if on_gpu := device.type == "cuda":  # Several calls at once, so that launching is hidden.
        calls = {
            key: lambda f=call: [f() and None for _ in range(20)] for key, call in calls.items()
        }  # type: ignore[misc]
    seconds = median_seconds(calls, gpu_clock if on_gpu else time.thread_time)
    ours = seconds["ropecore"]
    name = f"{name}, {case.shape[1]:,} tokens"
    print(f"| {name}: ms | {ours * 1e3 / (20 if on_gpu else 1):,.3f} | | |")
    if on_gpu:
        for peer in ("eager", "compiled"):
            print(f"| {name}: speed-up over {peer} | {seconds[peer] / ours:,.2f} | | |")
        return [row(f"{name}: passes", ours / seconds["copy"], PASSES_TARGET, at_most=True)]
    print(f"| {name}: passes | {ours / seconds['copy']:,.2f} | | |")
    return [
        row(f"{name}: speed-up over eager", seconds["eager"] / ours, EAGER_TARGET),
        row(f"{name}: speed-up over compiled", seconds["compiled"] / ours, COMPILED_TARGET),
    ]


def kilobytes_kept(model: ropecore.Model, frames: int) -> float:
    """What Python, numpy and torch still hold, after placing and rotating a video."""

    def in_tensors() -> int:  # which tracemalloc does not see
        return sum(x.untyped_storage().nbytes() for x in gc.get_objects() if type(x) is Tensor)

    gc.collect()
    before = in_tensors()
    tracemalloc.start()
    ids = model.axial_positions([(frames, *WAN_GRID[1:])]).ids
    model.rotary()(ids, torch.zeros(ids.shape[1], 1, HEAD_DIM, dtype=torch.bfloat16))
    del ids
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (kept + in_tensors() - before) / 1024


def position_rows() -> list[bool]:
    model = ropecore.load({"_class_name": "WanTransformer3DModel"})
    _, short, long = (kilobytes_kept(model, frames) for frames in (2, 21, 210))
    return [
        row("KiB more kept for a video ten times as long", max(long - short, 0), 4, at_most=True),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", choices=("flux", "wan", "positions"))
    options = parser.parse_args()
    device = torch.device(options.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU. Install a CUDA or ROCm build of it.")
    keep_freed_pages()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print("| Figure | Measured | Target | |\n|---|--:|---|---|")
    met = []
    with torch.no_grad():
        for name, make in (("Flux", flux), ("Wan", wan)):
            if options.only in (None, name.lower()):
                met += rotation_rows(name, make(device), device)
        if device.type == "cpu" and options.only in (None, "positions"):
            met += position_rows()
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
