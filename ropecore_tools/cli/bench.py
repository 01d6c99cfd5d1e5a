"""`ropecore bench`: whether a model's step is right and fast on this device."""

from __future__ import annotations

import argparse
import math
import os
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ropecore.attention import AttentionSpec
from ropecore.errors import ConfigError, RopeError, show, warn
from ropecore.model import Model
from ropecore_tools.cli import options
from ropecore_tools.cli.output import Report, ranges, table

if TYPE_CHECKING:
    import torch

    from ropecore_tools.cli.workload import Shape, Workload

SUMMARY = "check a model's step against float64 on this device, and time it beside torch"
HELP = """\
examples:
  ropecore bench config.json
  ropecore bench config.json --device cuda --dtype float16 --plot bench.png
  ropecore bench config.json --heads 8,1 --json

The step is the layer's norm, its rotation and its cache write, on random data. One pass negates
the qkv in place, which is the limit that memory sets. The exit status is 1 on a wrong result."""

CONTENDERS = {
    "ropecore": "ropecore",
    "one_pass": "one pass",
    "compiled": "compiled torch",
    "eager": "eager torch",
}
DECODE_TOKENS, PREFILL_TOKENS, MOST_BYTES = 8, 4096, 48 << 20
# To end within a minute: the seconds for timing one case, and those after which nothing compiles.
PATIENCE, LAST_COMPILE = 2.0, 35.0
_Q_HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads")
_KV_HEADS = ("num_key_value_heads", "num_kv_heads", "n_kv_heads", "multi_query_group_num")
_ASSUMED_HEADS, _MOST_HEADS = 32, 1024


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--device", help="such as cpu or cuda:1; by default, a GPU if there is one")
    parser.add_argument("--dtype", choices=("bfloat16", "float16", "float32"), default="bfloat16")
    parser.add_argument(
        "--heads", metavar="Q,KV", type=_heads, help="in place of the config's, as for one rank"
    )
    # Threads that wait for each other on a busy machine would spoil every ratio.
    parser.add_argument(
        "--threads", metavar="N", type=_threads, default=1, help="on a CPU; by default, one"
    )
    options.add_plot(parser, "each contender's time")


def run(args: argparse.Namespace) -> Report:
    deadline = time.monotonic() + LAST_COMPILE
    model = options.load_model(args)
    import torch

    from ropecore.kernels import backend_for
    from ropecore_tools.cli.timing import keep_freed_pages
    from ropecore_tools.cli.workload import Workload

    device, dtype = _device(args.device), getattr(torch, args.dtype)
    keep_freed_pages()
    torch.set_num_threads(args.threads)
    cases, timed = [], set()
    for step, layers in _steps(model).items():
        shape = _shape(model, step, args.heads)
        channels = (shape.q_heads + shape.kv_heads) * step.head_dim + shape.kv_heads * shape.v_dim
        prefill = max(DECODE_TOKENS, min(PREFILL_TOKENS, MOST_BYTES // channels // dtype.itemsize))
        # Steps that differ only in their frequencies take the same time.
        kind = replace(step, spec=None), step.rotary.rotary_dim, step.rotary.spec.pairing
        for phase, tokens in {"decode": DECODE_TOKENS, "prefill": prefill}.items():
            if kind in timed and phase == "prefill":
                continue
            work = Workload(step, shape, tokens, dtype, device, model.context_length or 32768)
            error, limit = work.check()
            case = {"layers": layers, "phase": phase, "tokens": tokens, "head_dim": step.head_dim}
            case |= {"heads": shape[:2], "norm": step.norm, "cache": bool(shape.v_dim)}
            case |= {"right": error <= limit, "error": error if math.isfinite(error) else None}
            times = {} if kind in timed else _microseconds(work, time.monotonic() < deadline)
            cases.append(case | {"error_limit": limit, "microseconds": times})
        timed.add(kind)
    data = {
        "architecture": model.architecture,
        "device": str(device),
        "dtype": args.dtype,
        "kernel": backend_for(torch.empty(0, dtype=dtype, device=device)),
        "threads": torch.get_num_threads() if device.type == "cpu" else None,
        "right": all(case["right"] for case in cases),
        "cases": cases,
    }
    if args.plot:
        from ropecore_tools.cli.plots import plot_times

        panels = {_title(case): _labelled(case) for case in cases if case["microseconds"]}
        plot_times(f"{model.architecture}, {args.dtype} on {device}", panels, args.plot)
    return Report(data, list(_lines(data)), 0 if data["right"] else 1)


def _heads(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9]\d{0,3}),([1-9]\d{0,3})", text)
    if not found or max(map(int, found.groups())) > _MOST_HEADS:
        raise argparse.ArgumentTypeError(
            f"{show(text)} must be the heads of q and of k, each up to {_MOST_HEADS}, such as 32,8"
        )
    return int(found[1]), int(found[2])


def _threads(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,3}", text) or int(text) > (os.cpu_count() or 1):
        raise argparse.ArgumentTypeError(f"{show(text)} must be from 1 to {os.cpu_count()}")
    return int(text)


def _device(name: str | None) -> torch.device:
    import torch

    found = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device(name or found or "cpu")
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises all three.
        reason = str(error).partition("\n")[0][:200]
        raise RopeError(f"--device {show(name)} cannot be used here ({reason}).") from None
    return device


def _steps(model: Model) -> dict[AttentionSpec, list[int | str]]:
    """Each distinct step, with its layers. Where a step is not served, its rotation stands in."""
    layers: list[int | str] = [*range(len(model.layers or ()))]
    steps: dict[AttentionSpec, list[int | str]] = {}
    for layer in layers + [name for name in model.specs if name not in (model.layers or ())]:
        try:
            step = model.attention(layer)
        except ConfigError as error:
            warn(f"Only the rotation is checked and timed. {error}")
            step = None
        if step is None and (spec := model._spec(layer)):  # Linear attention may rotate too.
            step = AttentionSpec(head_dim=spec.head_dim, softmax_scale=1, spec=spec)
        if step:
            steps.setdefault(step, []).append(layer)
    if not steps:
        raise RopeError(f"No layer of {model.architecture} rotates, so there is nothing to time.")
    return steps


def _shape(model: Model, step: AttentionSpec, heads: tuple[int, int] | None) -> Shape:
    """The heads are no part of a spec, so they come from the section that gave the head's size."""
    from ropecore_tools.cli.workload import Shape

    reads = [read for read in model._log.reads if "head" in read.keys[0]]
    section = model._config._data
    for name in reads[0].path.split(".")[:-1] if reads else ():
        section = section[name] if isinstance(section.get(name), dict) else {}
    known = {read.keys[0]: read.value for read in reads} | dict(section)

    def size(*keys: str, most: int = _MOST_HEADS) -> int:
        values = (known.get(key) for key in keys)
        return next((n for n in values if type(n) is int and 0 < n <= most), 0)

    if not (heads or size(*_Q_HEADS)):
        warn(f"The count of heads was not found, so {_ASSUMED_HEADS} are used. Pass --heads.")
    q_heads, latent = size(*_Q_HEADS) or _ASSUMED_HEADS, size("kv_lora_rank", most=1 << 14)
    heads = heads or (q_heads, 1 if latent else size(*_KV_HEADS) or q_heads)
    has_cache = model._plugin.claim.capability != "axial"
    return Shape(*heads, latent or step.head_dim if has_cache else 0)


def _microseconds(work: Workload, with_compiled: bool) -> dict[str, float]:
    import torch

    from ropecore_tools.cli.timing import clock_for, median_seconds

    work.settle()
    calls = {"ropecore": work.fused, "one_pass": work.qkv.neg_, "eager": work.in_torch(False)}
    if with_compiled:
        torch.compiler.reset()
        try:
            (compiled := work.in_torch(True))()
            calls["compiled"] = compiled
        except Exception as error:  # Most often, there is no C++ compiler.
            warn(f"torch.compile fails here ({type(error).__name__}), so it is left out.")
    else:
        warn("Compiling took too long, so compiled torch is left out of some cases. Run again.")
    seconds = median_seconds(calls, clock_for(work.qkv.device), PATIENCE)
    return {name: round(seconds[name] * 1e6, 2) for name in CONTENDERS if name in seconds}


def _title(case: dict[str, Any]) -> str:
    layers = case["layers"]
    numbers = [layer for layer in layers if isinstance(layer, int)]
    which = ", ".join([f"layers {ranges(numbers)}"] * bool(numbers) + layers[len(numbers) :])
    return f"{which}: {case['phase']} of {case['tokens']} tokens"


def _labelled(case: dict[str, Any]) -> dict[str, float]:
    return {CONTENDERS[name]: micros for name, micros in case["microseconds"].items()}


def _lines(data: dict[str, Any]) -> Iterator[str]:
    yield from table((name, data[name]) for name in list(data)[:5] if data[name])
    for case in data["cases"]:
        parts = [f"{case['norm']} norm"] * bool(case["norm"]) + ["rotation"]
        parts += ["cache write"] * case["cache"]
        heads = "{} + {} heads of {}".format(*case["heads"], case["head_dim"])
        error = "not finite" if case["error"] is None else f"{case['error']:.1e}"
        verdict = "right" if case["right"] else "WRONG"
        rows = [
            ("step", f"{', '.join(parts)}; {heads}"),
            (
                "result",
                f"{verdict}: error {error} against float64, limit {case['error_limit']:.1e}",
            ),
        ]
        for name, micros in _labelled(case).items():
            ratio = f", {micros / case['microseconds']['ropecore']:.2f} times ropecore's"
            rows.append((name, f"{micros:,.1f} us{ratio * (name != 'ropecore')}"))
        yield from ("", _title(case), *table(rows, "  "))
