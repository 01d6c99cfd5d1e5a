"""Decides which plugin a config belongs to: by its names, or else by its format."""

from __future__ import annotations

from ropecore import registry
from ropecore.config.source import NAMING_KEYS
from ropecore.config.view import Config
from ropecore.config.watch import sections
from ropecore.errors import UnknownArchitectureError, did_you_mean, show
from ropecore.limits import MAX_NAMES
from ropecore.plugin_system import resolver
from ropecore.plugin_system.hooks import Plugin


def names(config: Config) -> list[str]:
    return [name for _, name in names_by_key(config)]


def find_plugin(config: Config, architecture: str | None, part: str | None) -> Plugin:
    found = [architecture] if architecture is not None else [*names(config), *format_names(config)]
    for name in found:
        if plugin := resolver.plugin_for(with_part(name, part)):
            return plugin
    parts = sorted({own for name in found for own in parts_of(name)})
    known = next((name for name in found if resolver.winners(name) or parts_of(name)), None)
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


def other_format(config: Config, plugin: Plugin) -> str | None:
    """The name that serves the config's format, unless that is `plugin`'s."""
    for name in format_names(config):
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
                "plugin, run `ropecore new NAME --architecture ARCH`.",
                *resolver.scanned().problems,
            ]
        )
    )


def names_by_key(config: Config) -> list[tuple[str, str]]:
    found = []
    for key in NAMING_KEYS:
        is_list = key == "architectures" and not isinstance(config._data.get(key), str)
        listed = (
            config.strings(key, default=None) if is_list else [config.string(key, default=None)]
        )
        if len(listed or ()) > MAX_NAMES:
            raise config.error(key, f"has more names than the limit of {MAX_NAMES}.")
        found += [(key, name) for name in listed or () if name]
    return found


def format_names(config: Config) -> list[str]:
    """A format fits a config that names a model only if a naming key is among its marks.

    Sizes alone are no proof there: models that do not rotate use the same keys.
    """
    marks = [set(claim.name.split("-")) for claim in resolver.scanned().formats]
    overrides = any(keys <= config._data.keys() and keys & set(NAMING_KEYS) for keys in marks)
    is_named = any(map(config._data.get, NAMING_KEYS))
    name = resolver.name_of_format(config._data) if overrides or not is_named else None
    return [name] if name else []


def with_part(name: str, part: str | None) -> str:
    return name if part is None or name.endswith(f".{part}") else f"{name}.{part}"


def parts_of(name: str) -> list[str]:
    every = (*resolver.scanned().claims, *resolver.registered)
    return [each.removeprefix(f"{name}.") for each in every if each.startswith(f"{name}.")]
