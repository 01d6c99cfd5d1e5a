"""Frequencies as 64-bit fixed-point turns: exact angles for devices with slow or no float64.

A phase is a fraction of a turn, times 2**64. An integer position times a frequency in that unit
wraps around in 64 bits exactly as the angle wraps around the circle. A floating position is two
integers, its whole part and its fraction, and their phases add.
"""

import math
from collections.abc import Sequence

# A position's fraction counts steps of 2**-36. That leaves its frequency 28 bits below the turn,
# so the two roundings cost 1e-8 radians each at frequencies up to a thousand.
FRACTION_BITS = 36


def fixed_point_turns(inv_freq: Sequence[float], fraction_bits: int = 0) -> list[int]:
    """Each frequency's phase for a step of `2**-fraction_bits`, as a signed 64-bit integer."""
    steps = (math.ldexp(f / math.tau, -fraction_bits) for f in inv_freq)
    turns = (round(math.ldexp(math.fmod(step, 1.0), 64)) for step in steps)
    return [(turn + 2**63) % 2**64 - 2**63 for turn in turns]
