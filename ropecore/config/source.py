"""Fetches a config from a file, a folder, the Hub, a mapping or a config object."""

import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ropecore.config import hub
from ropecore.config.jsontext import GGUF, read_json, too_deep
from ropecore.config.view import printable
from ropecore.errors import ConfigError, show
from ropecore.limits import MAX_CONFIG_VALUES, MAX_NESTING, MAX_PATH, MAX_SECTIONS

NAMING_KEYS = ("architectures", "_class_name", "model_type")
# What a folder or a repository may hold, by preference. The third is a diffusers pipeline's.
_FILES = ("config.json", "params.json", "transformer/config.json", "adapter_config.json")
_ADAPTER = "describes an adapter, not a model. Load the base model{} instead."


def read_source(
    source: object, revision: str | None = None, subfolder: str | None = None
) -> tuple[dict[str, Any], str]:
    """A private copy of the config, and the name by which errors refer to it."""
    for argument, value in {"revision": revision, "subfolder": subfolder}.items():
        if not isinstance(value, str | None):
            raise ConfigError(f"{argument} is {show(value)}; it must be a name.")
    data: object
    if isinstance(source, str | os.PathLike):
        data, name = _read_named(source, revision, subfolder)
    elif revision is not None:
        raise ConfigError(f"revision is {show(revision)}, but only a Hub id has revisions.")
    elif subfolder is not None:
        raise ConfigError(f"subfolder is {show(subfolder)}, but the config is in no folder.")
    elif isinstance(source, Mapping):
        data, name = source, "config"
    elif callable(to_dict := getattr(source, "to_dict", None)) and not isinstance(source, type):
        data, name = to_dict(), type(source).__name__
    else:
        raise ConfigError(
            f"Cannot read a config from {show(source)}. Pass a file, a folder, a Hub id, a "
            "mapping or a transformers config."
        )
    config = plain_copy(data, name)
    if "peft_type" in config and not config.get("model_type"):
        base = config.get("base_model_name_or_path")
        raise ConfigError(f"{name}: {_ADAPTER.format(f' {show(base)}' if base else '')}")
    return config, name


def plain_copy(whole: Any, name: str) -> Any:
    """`whole` in dicts and lists of its own, so that later edits to the original change nothing."""
    count, sections = itertools.count(), itertools.count()

    def copy(value: Any, depth: int, path: int) -> Any:
        # An expanded array is small, however many entries it stands for.
        shape = getattr(value, "shape", ())
        entries = math.prod(shape) if isinstance(shape, tuple) else 1
        if next(count) + entries > MAX_CONFIG_VALUES:
            raise ConfigError(f"{name}: holds more values than the limit of {MAX_CONFIG_VALUES:,}.")
        if value is None or isinstance(value, str | int | float):
            return value
        if depth >= MAX_NESTING:
            raise too_deep(name)
        if path > MAX_PATH:
            raise ConfigError(f"{name}: a section's path is past the limit of {MAX_PATH} letters.")
        if isinstance(value, Mapping):
            if next(sections) > MAX_SECTIONS:
                raise ConfigError(f"{name}: has more sections than the limit of {MAX_SECTIONS:,}.")
            return {str(k): copy(each, depth + 1, path + len(str(k))) for k, each in value.items()}
        if isinstance(value, list | tuple):
            return [copy(entry, depth + 1, path) for entry in value]
        for method in ("tolist", "to_dict"):
            if callable(convert := getattr(value, method, None)) and not isinstance(value, type):
                return copy(convert(), depth + 1, path)
        return str(value)

    return copy(whole, 0, 0)


def _read_named(
    source: str | os.PathLike[str], revision: str | None, subfolder: str | None
) -> tuple[dict[str, Any], str]:
    text = os.fsdecode(source)
    if not text.strip():
        raise ConfigError("The model's name is empty. Pass a file, a folder or a Hub id.")
    path = Path(os.path.expanduser(text))
    if not os.path.exists(path):
        if not (isinstance(source, str) and (repo := hub.parse(text, revision, subfolder))):
            raise ConfigError(
                f"{printable(text)}: no such file or folder. Pass a config file, its folder or a "
                "Hub id such as 'owner/model'."
            )
        return _choose(repo.fetch, [repo.file] if repo.file else _FILES, repo.nothing_found)
    if revision is not None:
        raise ConfigError(f"{printable(text)}: is a local path, which has no revisions.")
    path /= subfolder or ""
    if path.name == "model_index.json" and os.path.exists(path.parent / _FILES[2]):
        path = path.parent / _FILES[2]
    if not os.path.isdir(path):
        return read_json(path, name := printable(str(path))), name

    def fetch(file: str) -> tuple[Path, str] | None:
        return (path / file, printable(str(path / file))) if os.path.exists(path / file) else None

    def nothing_found() -> ConfigError:
        if weights := min(path.glob("*.gguf"), default=None):
            return ConfigError(f"{printable(str(weights))}: {GGUF}")
        return ConfigError(f"{printable(str(path))}: the folder {hub.NO_CONFIG}.")

    return _choose(fetch, _FILES, nothing_found)


def _choose(
    fetch: Callable[[str], tuple[Path, str] | None],
    files: Sequence[str],
    nothing_found: Callable[[], ConfigError],
) -> tuple[dict[str, Any], str]:
    """The first file that exists. A config.json that names no model yields to a later one."""
    nameless = None
    for file in files:
        if found := fetch(file):
            data = read_json(*found)
            if file != _FILES[0] or any(data.get(key) for key in NAMING_KEYS):
                return data, found[1]
            nameless = data, found[1]
    if nameless is None:
        raise nothing_found()
    return nameless
