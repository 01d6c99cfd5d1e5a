"""The scalings, as pure functions in float64.

Each takes the unscaled frequencies and the rope block, and gives `Scaled` frequencies.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ropecore.config.rope_block import ORIGINAL_LENGTH
from ropecore.config.view import Config
from ropecore.spec import DynamicNTK, LengthStep, ntk_stretch


@dataclass(frozen=True)
class Unscaled:
    base: float
    pairs: int
    max_position: int | None

    @property
    def inv_freq(self) -> list[float]:
        return [self.base ** (-i / self.pairs) for i in range(self.pairs)]


@dataclass(frozen=True)
class Scaled:
    inv_freq: Sequence[float]
    scale: float = 1.0
    factor: float | None = None
    trained_length: int | None = None  # None: the config's maximum position
    context_length: int | None = None  # likewise
    steps: Sequence[LengthStep] = ()
    dynamic_ntk: DynamicNTK | None = None


@dataclass(frozen=True)
class Scaling:
    compute: Callable[[Unscaled, Config], Scaled]
    keys: tuple[str, ...]
    """The keys of the block that it reads, beside the base and the rotated fraction."""


def default(plain: Unscaled, block: Config) -> Scaled:
    return Scaled(plain.inv_freq)


def linear(plain: Unscaled, block: Config) -> Scaled:
    """Every pair slows by `factor`."""
    factor = block.number("factor")
    trained = block.integer(ORIGINAL_LENGTH, default=None) or plain.max_position
    return Scaled(
        [f / factor for f in plain.inv_freq],
        factor=factor,
        trained_length=trained,
        context_length=trained and round(trained * factor),
    )


def ntk(plain: Unscaled, block: Config) -> Scaled:
    """The base grows once, so that the slowest pair slows by `alpha`."""
    written = block.number("alpha", default=None)
    alpha = block.number("factor") if written is None else written
    if block.number("factor", default=None) not in (None, 1.0, alpha):
        block.refuse("factor", f"would be ignored: alpha, {alpha:g}, would be used.")
    return Scaled(ntk_stretch(plain.inv_freq, alpha), factor=alpha)


def dynamic(plain: Unscaled, block: Config) -> Scaled:
    """The base grows with the sequence, past the trained length. An `alpha` fixes it instead."""
    if block.number("alpha", default=None, positive=False):
        return ntk(plain, block)
    factor = block.number("factor")
    trained = plain.max_position or _trained_length(plain, block)
    if block.integer(ORIGINAL_LENGTH, default=None) not in (None, trained):
        used = f"dynamic scaling starts at max_position_embeddings, {trained}, which would be used"
        block.refuse(ORIGINAL_LENGTH, f"would be ignored: {used}.")
    return Scaled(
        plain.inv_freq,
        factor=factor,
        trained_length=trained,
        context_length=round(trained * factor),
        dynamic_ntk=DynamicNTK(trained, factor),
    )


def yarn(plain: Unscaled, block: Config) -> Scaled:
    """Fast pairs stay, slow pairs slow by `factor`, and a ramp over the pairs joins them."""
    factor = block.number("factor")
    trained = _trained_length(plain, block)
    fast = block.number("beta_fast", default=None, positive=False) or 32.0
    slow = block.number("beta_slow", default=None, positive=False) or 1.0
    if fast < slow:
        raise block.error("beta_fast", f"is {fast:g}; it must be at least beta_slow, {slow:g}.")

    def pair_that_turns(times: float) -> float:
        return plain.pairs * math.log(trained / (times * math.tau)) / math.log(plain.base)

    low, high = pair_that_turns(fast), pair_that_turns(slow)
    if block.flag("truncate", default=None) is not False:
        low, high = math.floor(low), math.ceil(high)
    # The reference caps `high` by channels, not pairs, and checkpoints were trained with that.
    low, high = max(low, 0), min(high, 2 * plain.pairs - 1)
    slowed = [(i - low) / (high - low or 0.001) for i in range(plain.pairs)]

    mscale = block.number("mscale", default=None, positive=False)
    mscale_all_dim = block.number("mscale_all_dim", default=None, positive=False)
    scale = yarn_magnitude(factor)
    if mscale and mscale_all_dim:
        scale = yarn_magnitude(factor, mscale) / yarn_magnitude(factor, mscale_all_dim)
    elif mscale not in (None, 0, 1) and "attention_factor" not in block:
        block.refuse(
            "mscale",
            f"would be ignored without mscale_all_dim: a scale of {scale:g} would be used.",
        )
    written = block.number("attention_factor", default=None)
    return Scaled(
        _blend(plain.inv_freq, factor, slowed),
        scale=written or scale,
        factor=factor,
        trained_length=trained,
        context_length=round(trained * factor),
    )


def yarn_magnitude(factor: float, mscale: float = 1.0) -> float:
    return 1.0 + 0.1 * mscale * math.log(factor) if factor > 1 else 1.0


def llama3(plain: Unscaled, block: Config) -> Scaled:
    """As YaRN, but the ramp runs over the number of turns in the trained length."""
    factor = block.number("factor")
    trained = _trained_length(plain, block)
    low, high = block.number("low_freq_factor"), block.number("high_freq_factor")
    if high < low:
        raise block.error(
            "high_freq_factor", f"is {high:g}; it must be at least low_freq_factor, {low:g}."
        )
    turns = [trained * f / math.tau for f in plain.inv_freq]
    slowed = [(high - n) / (high - low) if high > low else float(n < low) for n in turns]
    return Scaled(_blend(plain.inv_freq, factor, slowed), factor=factor, trained_length=trained)


def longrope(plain: Unscaled, block: Config) -> Scaled:
    """Each pair has its own divisor, from one list up to the trained length and another beyond."""
    trained = _trained_length(plain, block)
    factor = block.number("factor", default=None) or (plain.max_position or trained) / trained
    scale = block.number("attention_factor", default=None) or (
        math.sqrt(1 + math.log(factor) / math.log(trained)) if factor > 1 else 1.0
    )

    def variant(name: str) -> tuple[list[float], float]:
        divisors = block.numbers(f"{name}_factor")
        if len(divisors) != plain.pairs:
            raise block.error(
                f"{name}_factor", f"has {len(divisors)} entries, but {plain.pairs} pairs rotate."
            )
        inv_freq = [f / divisor for f, divisor in zip(plain.inv_freq, divisors, strict=True)]
        return inv_freq, block.number(f"{name}_mscale", default=None) or scale

    return Scaled(
        *variant("short"),
        factor=factor,
        trained_length=trained,
        context_length=max(round(trained * factor), plain.max_position or 0),
        steps=[LengthStep(trained, *variant("long"))],
    )


def proportional(plain: Unscaled, block: Config) -> Scaled:
    """The whole head is paired, but only the fastest share of the pairs turns."""
    factor = block.number("factor", default=None)
    turning = int(rotated_fraction(block) * plain.pairs)
    return Scaled(
        [f / (factor or 1) if i < turning else 0.0 for i, f in enumerate(plain.inv_freq)],
        factor=factor,
    )


SCALINGS = {
    "default": Scaling(default, ()),
    "linear": Scaling(linear, ("factor", ORIGINAL_LENGTH)),
    "dynamic": Scaling(dynamic, ("factor", "alpha", ORIGINAL_LENGTH)),
    "ntk": Scaling(ntk, ("factor", "alpha")),
    "yarn": Scaling(
        yarn,
        (
            *("factor", ORIGINAL_LENGTH, "attention_factor"),
            *("beta_fast", "beta_slow", "truncate", "mscale", "mscale_all_dim"),
        ),
    ),
    "llama3": Scaling(llama3, ("factor", ORIGINAL_LENGTH, "low_freq_factor", "high_freq_factor")),
    "longrope": Scaling(
        longrope,
        (
            *("factor", ORIGINAL_LENGTH, "attention_factor"),
            *("short_factor", "long_factor", "short_mscale", "long_mscale"),
        ),
    ),
    "proportional": Scaling(proportional, ("factor",)),
}
SCALING_KEYS = {name: scaling.keys for name, scaling in SCALINGS.items()}


def rotated_fraction(block: Config) -> float:
    fraction = block.number("partial_rotary_factor", default=None) or 1.0
    if fraction > 1:
        raise block.error("partial_rotary_factor", f"is {fraction:g}; it must be at most 1.")
    return fraction


def _trained_length(plain: Unscaled, block: Config) -> int:
    trained = block.integer(ORIGINAL_LENGTH, default=None, minimum=2) or plain.max_position
    if trained is None:
        raise block.error(
            ORIGINAL_LENGTH,
            "is missing, and this scaling needs the trained length. Add it, or give "
            "max_position_embeddings (max_position, in get_rope).",
        )
    return trained


def _blend(inv_freq: Sequence[float], factor: float, slowed: Sequence[float]) -> list[float]:
    shares = (min(max(share, 0.0), 1.0) for share in slowed)
    return [f * (1 - share) + f / factor * share for f, share in zip(inv_freq, shares, strict=True)]
