"""Finds what is legal in a config, but probably a mistake."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ropecore.config.log import Built, ReadLog
from ropecore.config.rope_block import ORIGINAL_LENGTH
from ropecore.config.statements import names_the_base
from ropecore.config.view import Config
from ropecore.frequencies.scalings import yarn_magnitude
from ropecore.model import Model
from ropecore_tools.cli.layers import layer_names, wavelength
from ropecore_tools.cli.output import cell
from ropecore_tools.cli.settings import MAX_POSITION

# Lengths are often rounded, as in 160000 for 163840.
_SLACK = 1.03
_FROM_THE_ORIGINAL_LENGTH = ("yarn", "llama3", "longrope")


class Finding(NamedTuple):
    key: str
    message: str


def findings(model: Model, is_file: bool) -> list[Finding]:
    log = model._log
    found = [Finding(*each) for each in (log.refusals | log.findings).items()]
    if not model.specs:
        return found
    # Most towers were published with their base in the code, so there is none to copy back.
    found += _assumed_bases(log) if is_file and not model._config._origin.part else []
    if not (is_file or model._config._origin.override):  # A family's defaults are no mistake.
        return found
    for built in log.built:
        for check in (_lengths, _idle_scaling, _swapped_factors, _stale_scale):
            found += check(built)
    if len(model.specs) == 1 and None not in layer_names(model) and len(log.built) == 1:
        found += [*_short_wavelengths(log.built[0]), *_overstretched(log.built[0])]
    return list(dict.fromkeys(found))


def _assumed_bases(log: ReadLog) -> Iterator[Finding]:
    # A plugin may pass a base that it read from a key of its own as the block's default.
    bases = [read for read in log.reads if names_the_base(read.keys[0])]
    stated = [read.value for read in bases if read.is_written and read.keys[0] != "rope_theta"]
    for read in bases:
        base = read.value
        home = log.homes.get(read.scope, read.path) if read.keys[0] == "rope_theta" else read.path
        # A key that was declared harmless stands for a base that the model's code fixes.
        if read.default and base not in stated and home not in log.ignored:
            yield Finding(
                home,
                f"is not given, so the family's default, {cell(base)}, was assumed. Conversions "
                "often lose it. Copy it from the original model's config.",
            )


def _lengths(built: Built) -> Iterator[Finding]:
    block, scaling, longest = built.block, built.scaling, built.max_position
    original = block.integer(ORIGINAL_LENGTH, default=None)
    if original is None and scaling.rope_type in _FROM_THE_ORIGINAL_LENGTH:
        yield Finding(
            block.path(ORIGINAL_LENGTH),
            f"is not given, so {MAX_POSITION}, {longest}, was taken for the trained length. If "
            "that was raised for the scaling, the extension counts twice. Add the length that the "
            "model was trained on.",
        )
    elif scaling.rope_type in _FROM_THE_ORIGINAL_LENGTH and _lacks_the_length(block):
        yield Finding(
            block.path(ORIGINAL_LENGTH),
            f"is not given, so the family's default, {original}, was assumed. Add the length that "
            "the model was trained on.",
        )
    if original is None or longest is None:
        return
    factor = scaling.factor or 1.0
    if original > longest * _SLACK and scaling.rope_type != "default":
        yield Finding(
            block.path(ORIGINAL_LENGTH),
            f"is {original}, which is more than {MAX_POSITION}, {longest}. If the two were "
            "swapped, swap them back.",
        )
    elif longest > original * _SLACK and scaling.rope_type == "default":
        yield Finding(
            block.path(ORIGINAL_LENGTH),
            f"is {original} and {MAX_POSITION} is {longest}, but there is no scaling. Restore the "
            f"rope_scaling block, or set {MAX_POSITION} to {original}.",
        )
    elif longest == original and factor == 1 and _has_two_ranges(built):
        yield Finding(
            MAX_POSITION,
            f"is {longest}, as is {ORIGINAL_LENGTH}. LongRoPE takes its scale from their ratio, "
            "so that is lost. Restore the one that was changed.",
        )
    elif scaling.rope_type in ("yarn", "linear", "ntk", "longrope"):
        yield from _uncovered(built, original, _SLACK)


def _has_two_ranges(built: Built) -> bool:
    """LongRoPE with two equal lists only reshapes the frequencies, and extends nothing."""
    lists = map(built.block.numbers, ("short_factor", "long_factor"))
    return built.scaling.rope_type == "longrope" and len(set(lists)) > 1


def _lacks_the_length(block: Config) -> bool:
    """Where the family supplies the whole scaling, its trained length is no guess."""
    return "rope_type" in block and ORIGINAL_LENGTH not in block


def _overstretched(built: Built) -> Iterator[Finding]:
    """Models were trained on after llama3, to twice what it covers, or more with NoPE layers."""
    if built.scaling.rope_type == "llama3" and built.scaling.trained_length:
        yield from _uncovered(built, built.scaling.trained_length, 2 * _SLACK)


def _uncovered(built: Built, original: int, slack: float) -> Iterator[Finding]:
    factor, longest = built.scaling.factor or 1.0, built.max_position or 0
    if longest > original * factor * slack:
        yield Finding(
            built.block.path("factor"),
            f"is {cell(factor)}, which extends {original} tokens to {round(original * factor)}, "
            f"but {MAX_POSITION} is {longest}. Set the factor to {cell(longest / original)}, or "
            f"lower {MAX_POSITION}.",
        )


def _idle_scaling(built: Built) -> Iterator[Finding]:
    if built.scaling.factor == 1 and built.scaling.rope_type in ("linear", "ntk", "yarn", "llama3"):
        yield Finding(
            built.block.path("factor"),
            f"is 1, so the {built.scaling.rope_type} scaling changes no frequency. Set it to the "
            "length that you need over the trained length.",
        )


def _swapped_factors(built: Built) -> Iterator[Finding]:
    if built.scaling.rope_type != "longrope":
        return
    short, long = (sum(built.block.numbers(key)) for key in ("short_factor", "long_factor"))
    if short > long * _SLACK:
        yield Finding(
            built.block.path("short_factor"),
            "slows the pairs more than long_factor does, so short sequences are stretched more "
            "than long ones. Swap the two lists.",
        )


def _stale_scale(built: Built) -> Iterator[Finding]:
    """A scale that is YaRN's own for another whole factor was left behind by an edit."""
    written = built.block.number("attention_factor", default=None)
    if built.scaling.rope_type != "yarn" or not written or not 1 < written < 2:
        return
    factor, implied = built.scaling.factor or 1.0, round(math.exp((written - 1) * 10))
    if math.isclose(written, yarn_magnitude(implied), abs_tol=1e-6) and implied != factor:
        yield Finding(
            built.block.path("attention_factor"),
            f"is {cell(written)}, which is YaRN's scale for a factor of {implied}, but the factor "
            f"is {cell(factor)}. Set it to {yarn_magnitude(factor):.10g}, or remove it.",
        )


def _short_wavelengths(built: Built) -> Iterator[Finding]:
    """Where every layer shares one rotation, its slowest pair must outlast the context."""
    slowest = wavelength(built.scaling.base ** (1 / built.pairs - 1))
    if built.scaling.rope_type == "default" and (built.max_position or 0) > 2 * slowest:
        yield Finding(
            MAX_POSITION,
            f"is {built.max_position}, but with rope_theta {cell(built.scaling.base)} and no "
            f"scaling, even the slowest pair repeats after {round(slowest)} positions. Check the "
            f"base, add a scaling, or lower {MAX_POSITION}.",
        )
