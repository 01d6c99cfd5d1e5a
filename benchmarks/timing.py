"""Interleaved timing: every contender runs in each round, so all meet the same conditions."""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Mapping

ROUNDS = 15
SECONDS_PER_SAMPLE = 0.004


def keep_freed_pages() -> None:
    """Spare every contender the page faults of fresh memory, as a warm server would."""
    if sys.platform == "linux":
        trim_threshold, mmap_max = -1, -4  # from glibc's malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def median_seconds(
    calls: Mapping[str, Callable[[], object]], clock: Callable[[], float] = time.thread_time
) -> dict[str, float]:
    def sample(call: Callable[[], object], repeats: int) -> float:
        call()  # The contender before this one has flushed the caches.
        start = clock()
        for _ in range(repeats):
            call()
        return (clock() - start) / repeats

    repeats = {name: 1 + int(SECONDS_PER_SAMPLE / sample(call, 2)) for name, call in calls.items()}
    rounds = [{name: sample(calls[name], repeats[name]) for name in calls} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in calls}
