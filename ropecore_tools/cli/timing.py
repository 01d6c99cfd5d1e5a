"""Interleaved timing: every contender runs in each round, so all meet the same conditions."""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Mapping

import torch

ROUNDS, LEAST_ROUNDS = 15, 3
SECONDS_PER_SAMPLE = 0.004


def keep_freed_pages() -> None:
    """Spare every contender the page faults of fresh memory, as a warm server would."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_max = -1, -4  # from glibc's malloc.h
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


def clock_for(device: torch.device) -> Callable[[], float]:
    """One thread's own time, which other programs disturb least, or else wall time."""
    if device.type == "cpu":
        return time.thread_time if torch.get_num_threads() == 1 else time.perf_counter

    def when_idle() -> float:
        torch.accelerator.synchronize(device)
        return time.perf_counter()

    return when_idle


def median_seconds(
    calls: Mapping[str, Callable[[], object]],
    clock: Callable[[], float] = time.thread_time,
    patience: float = float("inf"),
) -> dict[str, float]:
    """The time of one call of each. After `patience` seconds, fewer rounds will do."""

    def sample(call: Callable[[], object], repeats: int) -> float:
        call()  # The contender before this one has flushed the caches.
        start = clock()
        for _ in range(repeats):
            call()
        return max(clock() - start, 1e-7) / repeats

    deadline = time.monotonic() + patience
    repeats = {name: 1 + int(SECONDS_PER_SAMPLE / sample(call, 2)) for name, call in calls.items()}
    rounds: list[dict[str, float]] = []
    while len(rounds) < (ROUNDS if time.monotonic() < deadline else LEAST_ROUNDS):
        rounds.append({name: sample(calls[name], repeats[name]) for name in calls})
    return {name: statistics.median(each[name] for each in rounds) for name in calls}
