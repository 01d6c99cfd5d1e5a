"""The config file that a model was loaded from, and how transformers reads it.

transformers keeps only a model's name, without its revision or subfolder. So every file under that
name, in a folder or in the Hub's cache, may be the one. The Hub itself is not asked.
"""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import constants, try_to_load_from_cache
from transformers import CONFIG_MAPPING

from ropecore import ConfigError, Model, differences, load

Loader = Callable[..., Model]  # `load`, with the user's `ignore`

CONFIG = "config.json"

_MOST_FOLDERS = 2000
_MOST_BYTES = 2**24
_REMEDY = (
    "Put the whole rotation, with its rope_theta, in one rope_parameters block, remove "
    "rope_scaling from the file, and load the model again."
)


class Reading(NamedTuple):
    stated: Model
    theirs: Model
    misread: list[Any]  # the `differences` between them


def parsed(data: Mapping[str, Any], kind: Any = None) -> Any:
    """transformers' config for a file's content. `kind` serves a model type that it lacks."""
    try:
        if kind is None or data.get("model_type") in CONFIG_MAPPING:
            kind = CONFIG_MAPPING[data["model_type"]]
        # Files spell infinity as {"__float__": "Infinity"}, which only the file reader undoes.
        return kind.from_dict(json.loads(json.dumps(data, default=dict), object_hook=_float))
    except Exception as error:  # Its validators raise errors of several unrelated kinds.
        raise ConfigError(f"transformers rejects the config: {error!r:.1000}") from error


def reading(
    data: Mapping[str, Any], read: Loader = load, parse: Callable[[Any], Any] = parsed
) -> Reading:
    """The rotation that a file's content states, and the one that transformers takes from it."""
    stated, theirs = read(data), read(parse(data))
    return Reading(stated, theirs, differences(stated, theirs))


def refuse_misread(config: Any, rope_scaling: Any, read: Loader) -> None:
    """`rope_scaling` may put right what transformers misread."""
    running, parse, is_found = read(config), partial(parsed, kind=type(config)), False
    for path, data in _files(config.name_or_path):
        try:
            if differences(read(parse(data)), running):
                continue  # The model is from another file, or was changed on purpose.
        except ConfigError:
            continue
        is_found = True
        if misread := reading(data, partial(read, rope_scaling=rope_scaling), parse).misread:
            raise ConfigError(
                f"transformers misreads {str(path)!r}, which states {_bases(read(data))}, as "
                f"{_bases(running)}: {misread[0]}. {_REMEDY} `ropecore inspect --transformers` "
                "shows the difference."
            )
    if not is_found and _has_lost_its_base(config) and "rope_theta" not in (rope_scaling or {}):
        raise ConfigError(
            f"transformers found no base in the scaling of {config.name_or_path!r}, and runs its "
            f"default, {_bases(running)}. {_REMEDY} Or give patch the rope_theta in rope_scaling."
        )


def loaded_by_name(name: str, revision: str | None, kind: Any, read: Loader) -> Model | None:
    """The rotation that `from_pretrained(name, revision=revision)` gives, if the file is here."""
    with contextlib.suppress(ConfigError, ValueError):  # The name may be no Hub id.
        if os.path.isdir(name):
            return read(parsed(read_json(Path(name, CONFIG)), kind))
        if isinstance(path := try_to_load_from_cache(name, CONFIG, revision=revision), str):
            return read(parsed(read_json(path), kind))
    return None


def read_json(path: str | Path) -> dict[str, Any]:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MOST_BYTES:
            raise ValueError("it is no file, or too large")
        if not isinstance(data := json.loads(Path(path).read_bytes()), dict):
            raise ValueError("it holds no keys")
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"{str(path)!r} cannot be read as JSON: {error}") from None
    return data


def _files(name: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each distinct config file under a model's name, and its content."""
    top = Path(os.path.expanduser(name))
    if not os.path.isdir(top):
        top = Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"), "snapshots")
    seen = []
    for folder, _, _ in itertools.islice(os.walk(top), _MOST_FOLDERS) if name else ():
        with contextlib.suppress(ConfigError):
            if (data := read_json(path := Path(folder, CONFIG))) not in seen:
                seen.append(data)
                yield path, data


def _has_lost_its_base(config: Any) -> bool:
    """For a file out of reach, as under `cache_dir`. Since 5.0, transformers saves every base."""
    text, version = config.get_text_config(), str(getattr(config, "transformers_version", None))
    block = getattr(text, "rope_parameters", None) or {}
    # By identity: a number from a file is another object, even if it has the default's value.
    is_default = block.get("rope_theta", ()) is getattr(text, "default_theta", None)
    is_saved = bool(config.name_or_path) and "5" <= version[0] <= "9"
    return is_saved and is_default and block.get("rope_type") != "default"


def _float(section: dict[str, Any]) -> Any:
    return float(section["__float__"]) if section.keys() == {"__float__"} else section


def _bases(model: Model) -> str:
    infos = (spec.scaling for spec in model.specs.values() if spec.scaling)
    shown = dict.fromkeys(f"{x.rope_type} RoPE with rope_theta {x.base:.10g}" for x in infos)
    return " and ".join(shown) or "a rotation"
