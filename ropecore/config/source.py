"""Fetches a config from a file, a folder, the Hub, a mapping or a config object."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ropecore.config.jsontext import parse_json, too_deep
from ropecore.config.view import printable
from ropecore.errors import ConfigError, show
from ropecore.limits import MAX_CONFIG_BYTES, MAX_NESTING

_HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\S+))?", re.ASCII)
_FILE_SUFFIXES = (".json", ".safetensors", ".bin", ".gguf", ".pt", ".txt")
_ADAPTER = "describes an adapter, not a model. Load the base model{} instead."


def read_source(source: object, revision: str | None = None) -> tuple[dict[str, Any], str]:
    """A private copy of the config, and the name by which errors refer to it."""
    data: object
    if isinstance(source, str | os.PathLike):
        path, name = _locate(source, revision)
        data = read_json(path, name)
    elif revision is not None:
        raise ConfigError(f"revision is {show(revision)}, but only a Hub id has revisions.")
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


def read_json(path: Path, name: str) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_CONFIG_BYTES
            raw = b"" if too_large else file.read(MAX_CONFIG_BYTES + 1)  # A pipe has no size.
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}.") from None
    if too_large or len(raw) > MAX_CONFIG_BYTES:
        raise ConfigError(
            f"{name}: is larger than the limit of {MAX_CONFIG_BYTES >> 20} MiB. Pass config.json, "
            "not the weights."
        )
    return parse_json(raw, name)


def plain_copy(value: Any, name: str, depth: int = 0) -> Any:
    """`value` in dicts and lists of its own, so that later edits to the original change nothing."""
    if value is None or isinstance(value, str | int | float):
        return value
    if depth >= MAX_NESTING:
        raise too_deep(name)
    if isinstance(value, Mapping):
        return {str(key): plain_copy(entry, name, depth + 1) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain_copy(entry, name, depth + 1) for entry in value]
    for method in ("tolist", "to_dict"):
        if callable(convert := getattr(value, method, None)) and not isinstance(value, type):
            return plain_copy(convert(), name, depth + 1)
    return str(value)


def _locate(source: str | os.PathLike[str], revision: str | None) -> tuple[Path, str]:
    text = os.fsdecode(source)
    if not text.strip():
        raise ConfigError("The model's name is empty. Pass a file, a folder or a Hub id.")
    path = Path(os.path.expanduser(text))
    if not os.path.exists(path):
        hub_id = _HUB_ID.fullmatch(text) if isinstance(source, str) else None
        if hub_id is None or text.endswith(_FILE_SUFFIXES):
            raise ConfigError(
                f"{printable(text)}: no such file or folder. Pass a config file, its folder or a "
                "Hub id such as 'owner/model'."
            )
        if revision and hub_id["revision"] not in (None, revision):
            raise ConfigError(f"{text}: revision={show(revision)} names another revision.")
        return _download(hub_id["repo"], revision or hub_id["revision"], text), text
    if revision is not None:
        raise ConfigError(f"{printable(text)}: is a local path, which has no revisions.")
    if path.is_dir():
        for file in ("config.json", "adapter_config.json"):
            if os.path.exists(path / file):
                return path / file, printable(str(path / file))
        raise ConfigError(f"{printable(text)}: the folder has no config.json.")
    return path, printable(str(path))


def _download(repo: str, revision: str | None, name: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repo, "config.json", revision=revision))
    except errors.GatedRepoError:
        cause = "the Hub repository is gated. Accept its terms and run `hf auth login`"
    except errors.RepositoryNotFoundError:
        cause = (
            "no such file, folder or Hub repository. Check the name, and for a private "
            "repository run `hf auth login`"
        )
    except errors.RevisionNotFoundError:
        cause = f"the Hub repository has no revision {show(revision)}"
    except errors.LocalEntryNotFoundError:
        cause = (
            "is not a local path, is not in the Hub cache, and the Hub cannot be reached. Check "
            "the name, the network and HF_HUB_OFFLINE, or pass a local config.json"
        )
    except errors.EntryNotFoundError:
        cause = "the Hub repository has no config.json. For an adapter, load its base model"
    except Exception as error:  # The HTTP client's own errors differ between hub releases.
        raise ConfigError(
            f"{name}: is not a local path, and the Hub did not serve it: {show(str(error))}"
        ) from error
    raise ConfigError(f"{name}: {cause}.")
