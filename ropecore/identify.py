"""Decides which plugin a config belongs to: by its names, or else by its format."""

from __future__ import annotations

from collections.abc import Iterator

from ropecore import registry
from ropecore.config.source import NAMING_KEYS
from ropecore.config.view import Config
from ropecore.config.watch import sections
from ropecore.errors import (
    ConfigError,
    PluginError,
    RopeError,
    UnknownArchitectureError,
    did_you_mean,
    quietly,
    show,
)
from ropecore.layout import RopeLayout
from ropecore.model import create_model
from ropecore.plugin_system import resolver
from ropecore.plugin_system.hooks import Plugin


def names(config: Config) -> list[str]:
    return [name for _, name in _names_by_key(config)]


def find_plugin(config: Config, architecture: str | None, part: str | None) -> Plugin:
    found = [architecture] if architecture is not None else _format(config) or names(config)
    for name in found:
        if plugin := resolver.plugin_for(_with_part(name, part)):
            return plugin
    parts = sorted({own for name in found for own in _parts(name)})
    known = next((name for name in found if resolver.winners(name) or _parts(name)), None)
    if known is None:
        raise unknown(config, found)
    choices = [f"part={show(own)}" for own in parts]
    choices += ["no part"] if any(map(registry.supports, found)) else []
    lacks = "is served only in parts" if part is None else f"has no part {show(part)}"
    advice = f" Load it with {' or '.join(choices)}." if choices else ""
    raise UnknownArchitectureError(f"{config._origin.source}: {known} {lacks}.{advice}")


def part_of(plugin: Plugin, part: str | None) -> str | None:
    """What `Origin.part` holds."""
    if part is None and plugin.claim.capability == "axial":
        return plugin.claim.name.partition(".")[2]
    return part


def compare_names(config: Config, chosen: Plugin, layout: RopeLayout, part: str | None) -> None:
    """Engines go by `architectures` and transformers by `model_type`, so the two must agree."""
    for key, rival in _rivals(config._unlogged(), chosen, part):
        trial = config._unlogged(rival.claim.name)
        trial.ignore("model_type")  # A wrapper among the rivals must not start this again.
        try:
            theirs = rival.rope_config(trial)
            is_alike = _same_specs(layout, theirs)
            if is_alike and chosen.has_positions and rival.has_positions and not config._prefix:
                videos = _video(config._unlogged(), chosen, layout), _video(trial, rival, theirs)
                is_alike = None in videos or videos[0] == videos[1]
        except ConfigError:
            is_alike = bool(config._prefix)  # A section often repeats its wrapper's name.
        except PluginError:  # It is reported to those who load that model.
            continue
        if not is_alike:
            choose = "" if config._prefix else ", or choose one with architecture=..."
            config.warn(
                key,
                f"names {show(rival.claim.name)}, which rotates differently from "
                f"{show(chosen.claim.name)}, which was used. Correct the wrong name{choose}.",
            )


def _rivals(config: Config, chosen: Plugin, part: str | None) -> Iterator[tuple[str, Plugin]]:
    """The other plugins that the config's names lead to, each with the key that names it."""
    seen = [chosen.implementation]
    for key, name in [] if _format(config) else _names_by_key(config):
        name = _with_part(name, part)
        try:
            other = resolver.plugin_for(name) if registry.supports(name) else None
        except PluginError:
            continue
        if other and not any(other.implementation is each for each in seen):
            seen.append(other.implementation)
            yield key, other


def _same_specs(a: RopeLayout, b: RopeLayout) -> bool:
    """In the layers that both have: their default counts may differ."""
    count = max(len(a.layers or ()), len(b.layers or ()), 1)
    names = (each.layers or [next(iter(each.specs))] * count for each in (a, b))
    return all(
        a.specs.get(x or "") == b.specs.get(y or "") for x, y in set(zip(*names, strict=False))
    )


def _video(config: Config, plugin: Plugin, layout: RopeLayout) -> bytes | None:
    """A short video's positions, which tell apart models that have the same specs."""
    types = [0, *[2] * 8, 0]
    inputs = {"video_grid_thw": [[2, 4, 4]], "second_per_grid_ts": [3.0]}
    try:
        model = create_model(plugin, config, layout, {})
        placed = quietly(model.positions, [0] * len(types), mm_token_type_ids=types, **inputs)
    except RopeError:
        return None
    return placed._ids.astype(float).tobytes()


def other_format(config: Config, plugin: Plugin) -> str | None:
    """The name that serves the config's format, unless that is `plugin`."""
    for name in _format(config):
        if all(claim.target != plugin.claim.target for claim in resolver.winners(name)):
            return name
    return None


def unknown(config: Config, tried: list[str]) -> UnknownArchitectureError:
    if tried:
        known = registry.architectures()
        near = next(filter(None, (did_you_mean(name, known, 3) for name in tried[:4])), "")
        problem = f"no installed plugin serves {' or '.join(map(show, tried[:4]))}.{near}"
    else:
        problem = f"has neither {config.path('architectures')} nor {config.path('model_type')}."
    if "_diffusers_version" in config and isinstance(config._data.get("transformer"), list):
        problem += " It describes a whole pipeline: load its transformer subfolder."
    for path, _, section in sections(config._data, config._prefix):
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


def _names_by_key(config: Config) -> list[tuple[str, str]]:
    found = []
    for key in NAMING_KEYS:
        is_list = key == "architectures" and not isinstance(config._data.get(key), str)
        listed = (
            config.strings(key, default=None) if is_list else [config.string(key, default=None)]
        )
        found += [(key, name) for name in listed or () if name]
    return found


def _format(config: Config) -> list[str]:
    """A format serves a config that names a model only if a naming key is among its marks.

    Sizes alone are no proof there: models that do not rotate use the same keys.
    """
    marks = [set(claim.name.split("-")) for claim in resolver.scanned().formats]
    overrides = any(keys <= config._data.keys() and keys & set(NAMING_KEYS) for keys in marks)
    is_named = any(map(config._data.get, NAMING_KEYS))
    name = resolver.name_of_format(config._data) if overrides or not is_named else None
    return [name] if name else []


def _with_part(name: str, part: str | None) -> str:
    return name if part is None or name.endswith(f".{part}") else f"{name}.{part}"


def _parts(name: str) -> list[str]:
    every = (*resolver.scanned().claims, *resolver.registered)
    return [each.removeprefix(f"{name}.") for each in every if each.startswith(f"{name}.")]
