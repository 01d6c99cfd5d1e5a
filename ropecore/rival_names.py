"""Refuses a config whose names do not agree on the model.

Engines go by `architectures` and transformers by `model_type`, so either may be the one meant.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ropecore import registry
from ropecore.compare import differences, layers_by_names
from ropecore.config.log import ReadLog
from ropecore.config.view import Config, Origin
from ropecore.config.watch import words
from ropecore.errors import ConfigError, PluginError, RopeError, show
from ropecore.identify import format_names, names_by_key, with_part
from ropecore.layout import RopeLayout
from ropecore.plugin_system import resolver
from ropecore.plugin_system.hooks import Plugin

_SIGHT = {"vision", "visual", "vit", "vl", "vlm", "omni", "image", "img", "video", "multimodal"}


def compare_names(
    config: Config, chosen: Plugin, layout: RopeLayout, part: str | None
) -> RopeLayout:
    """The layout, whose attention is refused where the names agree only on the rotation."""
    choose = "" if config._prefix else ", or pass one as the architecture"
    for key, rival in _rivals(config._unlogged(), chosen, part):
        trial = config._unlogged(rival.claim.name)
        trial.ignore("model_type")  # A wrapper among the rivals must not start this again.
        names = f"names {show(rival.claim.name)}, which differs from {show(chosen.claim.name)}"
        try:
            theirs = rival.rope_config(trial)
        except PluginError:  # It is reported to those who load that model.
            continue
        except ConfigError:
            if not config._prefix:  # A section often repeats its wrapper's name.
                config.refuse(key, f"{names}. Correct the wrong name{choose}.")
            continue
        rules = {_position_rule(each) for each in (chosen, rival) if each.has_positions}
        if differences(layout, theirs) or (len(rules) > 1 and not config._prefix):
            config.refuse(key, f"{names} in its rotation. Correct the wrong name{choose}.")
        elif _attend_differently(layout, theirs):
            reason = f"{config.path(key)} {names} there. Correct the wrong name{choose}."
            layout = replace(layout, attention=dict.fromkeys(layout.attention, reason))
    return layout


def refuse_unknown_vision_model(config: Config, chosen: Plugin, log: ReadLog) -> None:
    """Such a model often names its language model too, and places images in its own way."""
    own = chosen.claim.name
    # The name of a wrapper is not that of the language model inside it.
    inner = {read.architecture for read in log.reads}
    if config._data.get("model_type") == own:
        inner |= {str(text._data.get("model_type", own)) for _, text in log.nested.values()}
    is_text = chosen.claim.capability == "rope" or own.endswith("_text")
    if not is_text or inner - {own} or config._origin.part is not None:
        return
    # The plugin of a format knows that format's own sections for images.
    keys = [] if own in format_names(config) else [k for k, value in config._data.items() if value]
    has_tower = any(isinstance(x := config._data[k], dict) and "patch_size" in x for k in keys)
    for key, name in names_by_key(config._unlogged()):
        sees = has_tower or any(_SIGHT & {*words(each)} for each in (name, *keys))
        if sees and not resolver.winners(name):
            config.refuse(
                key,
                f"names {show(name)}, which takes images, and which no plugin knows. It may place "
                f"them otherwise than {show(own)} places text. If it does not, pass "
                "that name as the architecture.",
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


def _position_rule(plugin: Plugin) -> object:
    """Two plugins place tokens alike if they share the hook, or declare the same rule."""
    hooks = plugin.implementation
    return getattr(hooks, "position_rule", None) or getattr(hooks, "mrope_input_positions", hooks)


def _attend_differently(a: RopeLayout, b: RopeLayout) -> bool:
    """In the layers that both describe."""
    for (x, y), layers in layers_by_names(a, b).items():
        for index in layers:
            mine = a.attention.get(index, a.attention.get(x, ""))
            theirs = b.attention.get(index, b.attention.get(y, ""))
            if mine != theirs and not isinstance(mine, str) and not isinstance(theirs, str):
                return True
    return False
