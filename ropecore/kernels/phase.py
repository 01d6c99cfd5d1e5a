"""Frequencies as 64-bit fixed-point turns: exact angles for devices with slow or no float64.

An integer position times such a frequency wraps around in 64 bits exactly as the angle wraps
around the circle.
"""

import math
from collections.abc import Sequence


def fixed_point_turns(inv_freq: Sequence[float]) -> list[int]:
    """Each frequency's fraction of a turn per position, times 2**64, as a signed 64-bit integer."""
    turns = (round(math.ldexp(math.fmod(f / math.tau, 1.0), 64)) for f in inv_freq)
    return [(turn + 2**63) % 2**64 - 2**63 for turn in turns]
