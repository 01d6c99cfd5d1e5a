"""`load` and `get_rope`: from a config, or from plain arguments, to what rotates."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ropecore import registry
from ropecore.config.misspelled import report_misspelled
from ropecore.config.rope_block import (
    BLOCK_KEYS,
    DEFAULT_BASE,
    OVERRIDE,
    report_unread,
    rope_block,
    written_block,
)
from ropecore.config.shape import TEXT_SECTIONS, layer_count, max_position, text_config
from ropecore.config.source import plain_copy, read_source
from ropecore.config.view import Config, Origin, ReadLog
from ropecore.errors import ConfigError, UnknownArchitectureError, did_you_mean, show, warn
from ropecore.frequencies.axes import chunked_axes, interleaved_axes
from ropecore.frequencies.factory import AxisMap, rotary_spec, says_interleaved
from ropecore.layout import RopeLayout
from ropecore.limits import MAX_HEAD_DIM, MAX_INTEGER
from ropecore.model import Model, create_model
from ropecore.plugin_system import resolver
from ropecore.plugin_system.hooks import Plugin
from ropecore.spec import Pairing, RotarySpec, whole

if TYPE_CHECKING:
    from ropecore.rotary import Rotary


def load(
    source: str | os.PathLike[str] | Mapping[str, Any] | object,
    *,
    architecture: str | None = None,
    rope_scaling: Mapping[str, Any] | None = None,
    fixed_length: int | None = None,
    revision: str | None = None,
    part: str | None = None,
) -> Model:
    """Load a model's rotations and position rule. No remote code runs, and `source` is unchanged.

    `source` is a config file, its folder, a Hub id ("owner/model" or "owner/model@revision"), a
    mapping or a transformers config. The plugin is found by `architecture`, then the config's
    `architectures`, then its `model_type`. `rope_scaling` is merged over the config's own block.
    `fixed_length` fixes length-dependent scalings at their values for that many tokens, as a KV
    cache needs; without it they follow each call's largest position. `part` picks another part of
    the model than its language model, such as "vision".
    """
    if not isinstance(rope_scaling, Mapping | None):
        raise ConfigError(f"{OVERRIDE} is {show(rope_scaling)}; it must be a mapping.")
    if not isinstance(architecture, str | None):
        raise ConfigError(f"architecture is {show(architecture)}; it must be a name.")
    data, name = read_source(source, revision)
    override = plain_copy(rope_scaling, OVERRIDE) or None
    plugin = _find_plugin(Config(data, Origin(name)), architecture, part)
    origin = Origin(name, plugin.claim.name, override)

    log = ReadLog()
    config = Config(data, origin._replace(log=log))
    try:
        layout = plugin.rope_config(config)
    except ConfigError as error:  # A spec checks its own values, and knows no file.
        if not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        raise
    if plugin.claim.capability != "axial" and part is None:
        _expect_text_read(config, log)
    layout = _completed(layout, config)
    if override and OVERRIDE not in log.read:
        raise ConfigError(f"{name}: the plugin {plugin.claim.describe()} cannot apply {OVERRIDE}.")
    if part is None:
        _expect_blocks_read(config, log)
    for section in (config, text_config(config), *log.sections.values()):
        report_misspelled(section, log)
    issue_warnings(config, log)

    specs = {key: spec and fix_length(spec, fixed_length) for key, spec in layout.specs.items()}
    fixed = dataclasses.replace(layout, specs=specs)
    return create_model(plugin, Config(data, origin), fixed, log.defaults)


def get_rope(
    *,
    head_dim: int,
    rotary_dim: float | None = None,
    base: float = DEFAULT_BASE,
    pairing: Pairing = "half",
    rope_scaling: Mapping[str, Any] | None = None,
    max_position: int | None = None,
    fixed_length: int | None = None,
) -> Rotary:
    """A rotary layer without a config.

    `rope_scaling` is a transformers-style block, with `mrope_section` and `mrope_interleaved` if
    wanted. `max_position` is the trained length, for the scalings that need it. `fixed_length`
    fixes length-dependent scalings at their values for that many tokens.
    """
    from ropecore.rotary import Rotary

    log = ReadLog()
    data = {
        # The default yields, without a warning, to a base inside the block.
        "base": None if base == DEFAULT_BASE else base,
        "rope_scaling": rope_scaling,
        "max_position": max_position,
    }
    config = Config(plain_copy(data, "get_rope"), Origin("get_rope", log=log))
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
    issue_warnings(config, log)
    return Rotary(fix_length(spec, fixed_length))


def fix_length(spec: RotarySpec, fixed_length: int | None) -> RotarySpec:
    if fixed_length is None:
        return spec
    return spec.at_length(whole("fixed_length", fixed_length, 1, MAX_INTEGER))


def issue_warnings(config: Config, log: ReadLog) -> None:
    report_unread(config, log)
    for message in log.warnings:
        warn(message)


def nested_layout(section: Config, default_model_type: str | None = None) -> RopeLayout:
    """The layout of a language model inside a wrapper, from whichever plugin serves it.

    The section's `model_type` decides, then its `architectures`, then `default_model_type`.
    """
    names = _names(section)[::-1]
    if not names and default_model_type:
        names = [section.string("model_type", default=default_model_type)]
    plugin = next(filter(None, map(resolver.plugin_for, names)), None)
    if plugin is None:
        raise _unknown(section, names)
    if plugin.claim.name == section.architecture and not section._prefix:
        raise section.error(TEXT_SECTIONS[0], "is missing. It describes the language model.")
    origin = section._origin._replace(architecture=plugin.claim.name)
    inner = Config(section._data, origin, section._prefix, section._defaults)
    try:
        return _completed(plugin.rope_config(inner), inner)
    except RecursionError:
        raise section.error("model_type", "names a wrapper, not a language model.") from None


def _names(config: Config) -> list[str]:
    written = config._data.get("architectures")
    listed = (
        [written] if isinstance(written, str) else config.strings("architectures", default=None)
    )
    others = (config.string(key, default=None) for key in ("_class_name", "model_type"))
    return [name for name in (*(listed or ()), *others) if name]


def _find_plugin(config: Config, architecture: str | None, part: str | None) -> Plugin:
    names = _names(config) if architecture is None else [architecture]
    if not names and (name := resolver.name_of_format(config._data)):
        names = [name]
    if part is not None:
        names = [f"{name}.{part}" for name in names]
    for name in names:
        if plugin := resolver.plugin_for(name):
            return plugin
    raise _unknown(config, names)


def _unknown(config: Config, names: list[str]) -> UnknownArchitectureError:
    if names:
        known = registry.architectures()
        near = next(filter(None, (did_you_mean(name, known, 3) for name in names[:4])), "")
        problem = f"no installed plugin serves {' or '.join(map(show, names[:4]))}.{near}"
    else:
        problem = f"has neither {config.path('architectures')} nor {config.path('model_type')}."
    for path, _, section in _sections(config._data, config._prefix):
        if isinstance(name := section.get("model_type"), str) and registry.supports(name):
            problem += (
                f" Its {show(path)} is a {show(name)} model, which is known: if the wrapper leaves "
                "positions alone, load that section."
            )
            break
    return UnknownArchitectureError(
        " ".join(
            [
                f"{config._origin.source}: {problem}",
                "If the model rotates like a known one, pass architecture=... to load. To write a",
                "plugin, run `ropecore new NAME --architecture ARCH` and see docs/plugins.md.",
                *resolver.scanned().problems,
            ]
        )
    )


def _sections(data: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The path, key and content of each section at any depth, the language model's first."""
    for key in sorted(data, key=lambda key: key not in TEXT_SECTIONS):
        if isinstance(section := data[key], dict) and section:
            yield prefix + key, key, section
            yield from _sections(section, f"{prefix}{key}.")


def _completed(layout: RopeLayout, config: Config) -> RopeLayout:
    """Fill in the layer count and context length where the plugin left them to the core."""
    layers, context_length = layout.layers, layout.context_length
    if layers is None and (count := layer_count(text_config(config))):
        layers = [next(iter(layout.specs))] * count
    if context_length is None:
        scalings = [spec.scaling for spec in layout.specs.values() if spec and spec.scaling]
        lengths = [scaling.context_length or 0 for scaling in scalings]
        context_length = max(lengths, default=0) or max_position(text_config(config))
    return dataclasses.replace(layout, layers=layers, context_length=context_length)


def _expect_text_read(config: Config, log: ReadLog) -> None:
    """A wrapper that is loaded as another family must not get that family's defaults unnoticed."""
    sections = {path: key for path, key, _ in _sections(config._data, "")}
    paths = [path for path, key in sections.items() if key in TEXT_SECTIONS]
    # A plugin that reads any section knows the nesting, and may serve another stack of layers.
    inside = tuple(f"{path}." for path in sections if not path.startswith(BLOCK_KEYS))
    if paths and not any(read.startswith(inside) for read in log.read):
        used = f"{config.architecture} was read without it"
        config.warn(
            paths[0], f"was ignored: {used}. If it is the language model, load that section."
        )


def _expect_blocks_read(config: Config, log: ReadLog) -> None:
    """A plugin that computes its own frequencies must not lose a scaling that a user added."""
    if "rope_theta" in log.asked and log.must_read:
        return
    text = text_config(config)
    for name in BLOCK_KEYS:
        unlogged = Config(text._data, text._origin._replace(log=None), text._prefix).section(name)
        for key, (value, path) in written_block(unlogged, {}).items():
            if (key, value) != ("rope_type", "default") and text.path(name) not in log.read:
                log.must_read.setdefault(path, "the plugin's own frequencies were used.")
