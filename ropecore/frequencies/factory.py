"""Builds a spec from a config."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ropecore.config.log import Built
from ropecore.config.rope_block import DEFAULT_BASE, ORIGINAL_LENGTH, rope_block
from ropecore.config.shape import head_size, max_position
from ropecore.config.view import Config
from ropecore.errors import ConfigError, did_you_mean, show
from ropecore.frequencies.axes import chunked_axes, fit_interleaved, interleaved_axes
from ropecore.frequencies.scalings import SCALINGS, Unscaled, rotated_fraction, yarn_magnitude
from ropecore.limits import MAX_HEAD_DIM, MAX_PAIRS, MAX_SPECS
from ropecore.spec import Pairing, RotarySpec, ScalingInfo, whole

AxisMap = Callable[[Sequence[int]], Sequence[int]]


def rotary_spec(
    config: Config,
    block: Config | None = None,
    *,
    pairing: Pairing = "half",
    head_dim: int | None = None,
    rotary_dim: int | None = None,
    partial: bool = True,
    axes: AxisMap | None = None,
    num_axes: int | None = 3,
    mscale_in_softmax: bool = False,
) -> RotarySpec:
    """The spec that a text config describes, given what no config key says.

    `block` defaults to `rope_block(config)`, and `head_dim` to `head_size(config)`. The rotated
    width is `rotary_dim`, or else follows `partial_rotary_factor`; `partial=False` is for models
    that ignore that key. `axes` turns `mrope_section`, of `num_axes` entries (None: any number),
    into the axis of each pair. `mscale_in_softmax` is for attention that multiplies its softmax
    scale by the square of YaRN's `mscale_all_dim` magnitude.
    """
    block = rope_block(config) if block is None else block
    head_dim = whole(
        "head_dim", head_size(config) if head_dim is None else head_dim, 2, MAX_HEAD_DIM
    )
    rope_type = _rope_type(block)
    if rope_type == "proportional":
        rotary_dim = rotary_dim or head_dim
    else:
        rotary_dim = _rotated_width(block, head_dim, rotary_dim or (None if partial else head_dim))
    if rotary_dim % 2 or not 2 <= rotary_dim <= head_dim:
        raise config.error(
            "head_dim" if rotary_dim == head_dim else "rotary_dim",
            f"gives {rotary_dim} rotated channels in a head of {head_dim}; the number must be "
            "even, and fit the head.",
        )
    base = block.number("rope_theta", default=DEFAULT_BASE)
    if base <= 1:
        raise block.error("rope_theta", f"is {base:g}; it must be above 1.")
    plain = Unscaled(base, rotary_dim // 2, max_position(config))
    sections = _sections(block, axes, plain.pairs, num_axes) if axes else ()

    try:
        scaled = SCALINGS[rope_type].compute(plain, block)
        softmax_factor = 1.0
        if mscale_in_softmax and rope_type != "default":
            mscale = block.number("mscale_all_dim", default=None, positive=False) or 0.0
            softmax_factor = yarn_magnitude(scaled.factor or 1.0, mscale) ** 2
    except ConfigError:
        raise
    except (ArithmeticError, ValueError):
        raise block.error(
            "rope_type", f"is {rope_type!r}, whose values are out of range."
        ) from None
    # Harmless where the scaling has no use for them, and configs often repeat them in the block.
    block.ignore(ORIGINAL_LENGTH, "max_position_embeddings")
    info = ScalingInfo(
        rope_type,
        base,
        scaled.factor,
        scaled.trained_length or plain.max_position,
        scaled.context_length or plain.max_position,
    )
    if log := block._origin.log:
        log.built.append(Built(block, info, plain.pairs, plain.max_position))
        if len(log.built) > MAX_SPECS or sum(each.pairs for each in log.built) > MAX_PAIRS:
            raise ConfigError(f"needs over {MAX_SPECS} specs, or {MAX_PAIRS} pairs in all of them.")
        if "factor" in block and (scaled.factor or 1) < 1:
            log.findings[block.path("factor")] = (
                f"is {scaled.factor:g}, which shortens the context."
            )
    return RotarySpec(
        head_dim=head_dim,
        inv_freq=scaled.inv_freq,
        scale=scaled.scale,
        softmax_factor=softmax_factor,
        pairing=pairing,
        axes=axes(sections) if axes else (),
        num_axes=len(sections),
        steps=scaled.steps,
        dynamic_ntk=scaled.dynamic_ntk,
        scaling=info,
    )


def _rope_type(block: Config) -> str:
    rope_type = block.string("rope_type", default=None)
    if rope_type is None and block.number("factor", default=None) not in (None, 1):
        raise block.error(
            "factor",
            f"is given, but no rope_type stands among {show(sorted(block))}. Add one of "
            f"{', '.join(SCALINGS)}.",
        )
    if rope_type is not None and rope_type not in SCALINGS:
        raise block.error(
            "rope_type",
            f"is {show(rope_type)}, which is no known scaling.{did_you_mean(rope_type, SCALINGS)} "
            f"The scalings are {', '.join(SCALINGS)}.",
        )
    return rope_type or "default"


def _rotated_width(block: Config, head_dim: int, fixed: int | None) -> int:
    fraction = rotated_fraction(block)
    width = int(head_dim * fraction)
    if fixed is not None:
        if "partial_rotary_factor" in block and width != fixed:
            used = f"{fixed} of {head_dim} channels rotate here, whatever that key says"
            block.refuse("partial_rotary_factor", f"is {fraction:g}, and would be ignored: {used}.")
        return fixed
    if fraction < 1 and (width % 2 or not width):
        raise block.error(
            "partial_rotary_factor",
            f"is {fraction:g}, which gives {width} rotated channels in a head of {head_dim}; the "
            "number must be even, and at least 2.",
        )
    return width


def _sections(block: Config, axes: AxisMap, pairs: int, count: int | None) -> tuple[int, ...]:
    sections = block.integers("mrope_section")
    if axes is interleaved_axes and sections == tuple(block._defaults.get("mrope_section", ())):
        # Models that interleave never check the sum, and some families' defaults rely on that.
        sections = fit_interleaved(sections, pairs)
    if sum(sections) != pairs:
        raise block.error(
            "mrope_section",
            f"is {show(list(sections))}, which sums to {sum(sections)}; it must sum to {pairs}, "
            "the number of rotated pairs.",
        )
    if count not in (None, len(sections)):
        raise block.error(
            "mrope_section", f"has {len(sections)} entries, but this model has {count} axes."
        )
    says = says_interleaved(block)
    if axes in (chunked_axes, interleaved_axes) and says == (axes is chunked_axes):
        used = f"this model's sections are always {'chunked' if says else 'interleaved'}"
        block.refuse("mrope_interleaved", f"is {str(says).lower()}, and would be ignored: {used}.")
    return sections


def says_interleaved(block: Config) -> bool | None:
    return block.flag("mrope_interleaved", "interleaved", default=None)
