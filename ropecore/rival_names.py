"""Warns where a config's names lead to plugins that rotate it differently."""

from __future__ import annotations

from collections.abc import Iterator

from ropecore import registry
from ropecore.config.view import Config, Origin, ReadLog
from ropecore.errors import ConfigError, PluginError, RopeError, quietly, show
from ropecore.identify import names_by_key, with_part
from ropecore.layout import RopeLayout
from ropecore.model import create_model
from ropecore.plugin_system import resolver
from ropecore.plugin_system.hooks import Plugin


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
            choose = "" if config._prefix else ", or pass one as the architecture"
            config.warn(
                key,
                f"names {show(rival.claim.name)}, which rotates differently from "
                f"{show(chosen.claim.name)}, which was used. Correct the wrong name{choose}.",
            )


def pairs_adjacent(name: str) -> bool:
    """Whether a model of this name is served, and pairs adjacent channels by default."""
    blank = Config({}, Origin(name, name, log=ReadLog()))
    try:
        plugin = resolver.plugin_for(name) if registry.supports(name) else None
        specs = plugin.rope_config(blank).specs.values() if plugin else ()
    except RopeError:
        return False
    return any(spec and spec.pairing == "adjacent" for spec in specs)


def _rivals(config: Config, chosen: Plugin, part: str | None) -> Iterator[tuple[str, Plugin]]:
    """The other plugins that the config's names lead to, each with the key that names it."""
    seen = [chosen.implementation]
    for key, name in names_by_key(config):
        name = with_part(name, part)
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
