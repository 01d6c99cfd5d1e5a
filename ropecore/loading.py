"""`load` and `get_rope`: from a config, or from plain arguments, to what rotates."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from ropecore import identify
from ropecore.config.diagnostics import Reading, expect_text_read, review
from ropecore.config.foreign import refuse_foreign
from ropecore.config.log import OVERRIDE, ReadLog
from ropecore.config.rope_block import DEFAULT_BASE, rope_block
from ropecore.config.shape import TEXT_SECTIONS, layer_count, max_position, text_config
from ropecore.config.source import plain_copy, read_source
from ropecore.config.view import Config, Origin, raise_refusals
from ropecore.errors import ConfigError, show
from ropecore.forking import importing
from ropecore.frequencies.axes import chunked_axes, interleaved_axes
from ropecore.frequencies.axial import axis_blocks, scale_axes
from ropecore.frequencies.factory import AxisMap, rotary_spec, says_interleaved
from ropecore.frequencies.scalings import SCALING_KEYS
from ropecore.layout import RopeLayout
from ropecore.limits import MAX_HEAD_DIM, MAX_INTEGER
from ropecore.model import Model, create_model
from ropecore.plugin_system import resolver
from ropecore.plugin_system.hooks import Plugin
from ropecore.rival_names import compare_names, pairs_adjacent, refuse_unknown_vision_model
from ropecore.spec import Pairing, RotarySpec, whole

if TYPE_CHECKING:
    from ropecore.rotary import Rotary

_NAME_AXES = ' Name the axes to scale, as in {"rope_type": "linear", "factor": 2, "axes": [0, 1]}.'


def load(
    source: str | os.PathLike[str] | Mapping[str, Any] | object,
    *,
    architecture: str | None = None,
    rope_scaling: Mapping[str, Any] | None = None,
    fixed_length: int | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
    part: str | None = None,
    ignore: Collection[str] = (),
) -> Model:
    """Load a model's rotations and position rule. No remote code runs, and `source` is unchanged.

    `source` is a config file, its folder, a Hub id, a mapping or a transformers config. A Hub id
    is "owner/model", with "/subfolder" or "@revision" after it, or in the arguments of those
    names. The plugin is found by `architecture`, then the config's `architectures`, then its
    `model_type`, then its format. `rope_scaling` is merged over the config's own block.
    For a vision or diffusion model, it names the `axes` that it scales.
    `fixed_length` fixes length-dependent scalings at their values for that many tokens, as a KV
    cache needs; without it they follow each call's largest position. `part` picks another part of
    the model than its language model, such as "vision". A key that states a rotation which the
    model would not give is a `ConfigError`, unless `ignore` names it, as in "text_config.some_key".
    """
    data, name = read_source(source, revision, subfolder)
    return read_model(
        data,
        name,
        architecture=architecture,
        rope_scaling=rope_scaling,
        fixed_length=fixed_length,
        part=part,
        ignore=_waivers(ignore),
    )


def read_model(
    data: Mapping[str, Any],
    name: str,
    *,
    architecture: str | None = None,
    rope_scaling: Mapping[str, Any] | None = None,
    fixed_length: int | None = None,
    part: str | None = None,
    ignore: Collection[str] | None = (),
    log: ReadLog | None = None,
) -> Model:
    """`load`, from what `read_source` gives. With `ignore=None`, refusals only go to the log."""
    if not isinstance(rope_scaling, Mapping | None):
        raise ConfigError(f"{OVERRIDE} is {show(rope_scaling)}; it must be a mapping.")
    for argument, value in {"architecture": architecture, "part": part}.items():
        if not isinstance(value, str | None):
            raise ConfigError(f"{argument} is {show(value)}; it must be a name.")
    override = plain_copy(rope_scaling, OVERRIDE) or None
    plugin = identify.find_plugin(Config(data, Origin(name)), architecture, part)
    log, is_axial = log or ReadLog(), plugin.claim.capability == "axial"
    by_axis = (
        axis_blocks(Config(override or {}, Origin(name, log=log), f"{OVERRIDE}."))
        if is_axial
        else []
    )
    override = None if by_axis else override
    origin = Origin(name, plugin.claim.name, override, None, identify.part_of(plugin, part), ignore)

    config = Config(data, origin._replace(log=log))
    layout = _layout(plugin, config, log)
    if override and OVERRIDE not in log.read:
        remedy = _NAME_AXES * is_axial
        raise ConfigError(
            f"{name}: the plugin {plugin.claim.describe()} cannot apply {OVERRIDE}.{remedy}"
        )
    if architecture is None and "model_type" not in log.read:
        layout = compare_names(config, plugin, layout, part)
        refuse_unknown_vision_model(config, plugin, log)
    in_layers = dict.fromkeys(layout.layers or layout.specs)
    used = [spec for key in in_layers if key and (spec := layout.specs[key])]
    review(Reading(config, log, used, SCALING_KEYS, pairs_adjacent))
    specs = {key: spec and fix_length(spec, fixed_length) for key, spec in layout.specs.items()}
    specs = scale_axes(specs, by_axis)
    raise_refusals(log.refusals, origin)

    fixed = dataclasses.replace(layout, specs=specs)
    model = create_model(plugin, Config(data, origin), fixed, log.defaults)
    vars(model)["_log"] = log
    return model


def get_rope(
    *,
    head_dim: int,
    rotary_dim: float | None = None,
    base: float = DEFAULT_BASE,
    pairing: Pairing = "half",
    rope_scaling: Mapping[str, Any] | None = None,
    max_position: int | None = None,
    fixed_length: int | None = None,
    ignore: Collection[str] = (),
) -> Rotary:
    """A rotary layer without a config.

    `rope_scaling` is a transformers-style block, with `mrope_section` and `mrope_interleaved` if
    wanted. `max_position` is the trained length, for the scalings that need it. `fixed_length`
    fixes length-dependent scalings at their values for that many tokens. `ignore` is as in `load`.
    """
    with importing():
        from ropecore.rotary import Rotary

    log = ReadLog()
    data: dict[str, Any] = {"rope_scaling": rope_scaling, "max_position": max_position}
    if plain_copy(base, "get_rope") not in (
        None,
        DEFAULT_BASE,
    ):  # The default yields to a base inside the block.
        data["base"] = base
    config = Config(
        plain_copy(data, "get_rope"), Origin("get_rope", log=log, ignore=_waivers(ignore))
    )
    block = rope_block(config, base_keys=["base"])
    axes: AxisMap | None = None
    written = config.section("rope_scaling")
    types = [written.string(key, default="").lower() for key in ("type", "rope_type")]
    if "mrope_section" in block or "mrope" in types:
        axes = interleaved_axes if says_interleaved(block) else chunked_axes
    spec = rotary_spec(
        config.with_values(max_position_embeddings=config.integer("max_position", default=None)),
        block,
        pairing=pairing,
        head_dim=whole("head_dim", head_dim, 2, MAX_HEAD_DIM),
        rotary_dim=None if rotary_dim is None else whole("rotary_dim", rotary_dim, 2, MAX_HEAD_DIM),
        axes=axes,
        num_axes=None,
    )
    review(Reading(config, log, [spec], SCALING_KEYS))
    raise_refusals(log.refusals, config._origin)
    return Rotary(fix_length(spec, fixed_length))


def fix_length(spec: RotarySpec, fixed_length: int | None) -> RotarySpec:
    if fixed_length is None:
        return spec
    return spec.at_length(whole("fixed_length", fixed_length, 1, MAX_INTEGER))


def nested_layout(section: Config, default_model_type: str | None = None) -> RopeLayout:
    """The layout of a language model inside a wrapper, from whichever plugin serves it.

    The section's `model_type` decides, then its `architectures`, then `default_model_type`.
    """
    names = identify.names(section)[::-1]
    if not names and default_model_type:
        names = [section.string("model_type", default=default_model_type)]
    plugin = next(filter(None, map(resolver.plugin_for, names)), None)
    if plugin is None:
        raise identify.unknown(section, names)
    if plugin.claim.name == section.architecture and not section._prefix:
        raise section.error(TEXT_SECTIONS[0], "is missing. It describes the language model.")
    origin = section._origin._replace(architecture=plugin.claim.name)
    inner = Config(section._data, origin, section._prefix, section._defaults)
    try:
        layout = _completed(plugin.rope_config(inner), inner)
    except RecursionError:
        raise section.error("model_type", "names a wrapper, not a language model.") from None
    if origin.log and inner._prefix and inner.path("model_type") not in origin.log.ignored:
        return compare_names(inner, plugin, layout, None)
    return layout


def _waivers(ignore: object) -> tuple[str, ...]:
    keys = [ignore] if isinstance(ignore, str) else () if ignore is None else ignore
    if not (isinstance(keys, Collection) and all(isinstance(key, str) and key for key in keys)):
        raise ConfigError(f"ignore is {show(ignore)}; it must be a list of keys.")
    return tuple(keys)


def _layout(plugin: Plugin, config: Config, log: ReadLog) -> RopeLayout:
    try:
        layout = plugin.rope_config(config)
        expect_text_read(config, log)
        layout = _completed(layout, config)
    except ConfigError as error:  # A spec checks its own values, and knows no file.
        if plugin.claim.capability != "unsupported":  # Another format is the likelier cause.
            refuse_foreign(config, log, identify.other_format(config, plugin))
        if not str(error).startswith(f"{config._origin.source}: "):
            error.args = (f"{config._origin.source}: {error}",)
        raise
    refuse_foreign(config, log, identify.other_format(config, plugin))
    return layout


def _completed(layout: RopeLayout, config: Config) -> RopeLayout:
    """Fill in the layer count and context length where the plugin left them to the core."""
    if config._origin.part is not None:  # The keys for these would be the language model's.
        return layout
    layers, context_length = layout.layers, layout.context_length
    if layers is None and (count := layer_count(text_config(config))):
        layers = [next(iter(layout.specs))] * count
    if context_length is None:
        scalings = [spec.scaling for spec in layout.specs.values() if spec and spec.scaling]
        lengths = [scaling.context_length or 0 for scaling in scalings]
        context_length = max(lengths, default=0) or max_position(text_config(config))
    return dataclasses.replace(layout, layers=layers, context_length=context_length)
