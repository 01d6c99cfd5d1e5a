"""Keeps what `patch` was given in a file beside every saved model, adapter and checkpoint.

A whole model's config holds its scaling. The file serves `restore`, and lets a resumed run be
checked, since the Trainer loads only a checkpoint's weights.
"""

import copy
import inspect
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn
from transformers import PreTrainedModel, TrainerState
from transformers.utils import PushToHubMixin, cached_file

from ropecore import ConfigError, Model, differences, load
from ropecore_hosts.patching import edits
from ropecore_hosts.patching.modules import outermost
from ropecore_hosts.transformers import configs, diversions, files, undo
from ropecore_hosts.transformers.diversions import Function, Site

FILE = "ropecore_patch.json"
FORMAT = 2
SETTINGS = "_ropecore_settings"
DEFAULTS: dict[str, Any] = {"rope_scaling": None, "fixed_length": None, "fuse_norms": True}
DEFAULTS["ignore"] = []

_ADAPTER = "adapter_config.json"
# Ends the config that was saved with our file. Parsers skip it, and any later save drops it.
_SEAL = b"\n\n"
# A key in trainer_state.json. A Trainer that knows nothing of us quotes it in its error.
_NOTICE = (
    "ropecore scaled this run: call ropecore.integrations.transformers.restore(model, checkpoint)"
)


def read(config: Any, source: str | os.PathLike[str], **hub_options: Any) -> dict[str, Any]:
    """The arguments of `patch` from a folder or a Hub repository, checked for this config."""
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(f"source is {source!r:.80}; it must be a folder or a Hub id.")
    place = os.path.expanduser(source)
    options = hub_options | {"_raise_exceptions_for_missing_entries": False}

    def fetch(name: str) -> str | None:
        try:
            found: str | None = cached_file(place, name, **options)
        except (OSError, ValueError) as error:
            raise ConfigError(f"{place!r:.200} gave no {name}: {error}") from None
        return found

    if (path := fetch(FILE)) is None:
        raise ConfigError(f"{place!r:.200} has no {FILE}, which a patched model saves.")
    version, settings, rope = _opened(path)
    if (beside := fetch(_ADAPTER) or fetch(files.CONFIG)) is None:
        is_fresh = True
    elif version == 1:  # It has no seal, but a whole model's config shows the scaling.
        scaling = settings | {"fixed_length": None}
        is_fresh = beside.endswith(_ADAPTER) or not changes(files.read_json(beside), scaling)
    else:
        is_fresh = Path(beside).read_bytes().endswith(_SEAL)
    if not is_fresh and changes(config, settings):
        raise ConfigError(
            f"{path!r} is stale: {os.path.basename(beside or '')} was saved or edited after it. If "
            f"it still holds, call patch(model, **{settings!r:.2000})."
        )
    _expect(_rotation(config, settings), config, settings, rope, path)
    return settings


def changes(config: Any, settings: dict[str, Any]) -> bool:
    """Whether `patch` makes a model of this config rotate differently."""
    return bool(differences(load(config, ignore=settings["ignore"]), _rotation(config, settings)))


def _rotation(config: Any, settings: dict[str, Any]) -> Model:
    return load(config, **{name: x for name, x in settings.items() if name != "fuse_norms"})


def _opened(path: str | Path) -> tuple[int, dict[str, Any], dict[str, Any] | None]:
    """A file's format, the arguments of `patch`, and the rope values of the model's config."""
    stored = files.read_json(path)
    if (version := stored.pop("format", None)) not in range(1, FORMAT + 1):
        raise ConfigError(
            f"{str(path)!r} has format {version!r:.40}, and this release of ropecore reads up to "
            f"format {FORMAT}. Upgrade ropecore."
        )
    if version == 1:
        stored |= {"ignore": [], "config": None}
    rope = stored.pop("config", ())
    if stored.keys() != DEFAULTS.keys() or not isinstance(rope, dict | None):
        raise ConfigError(f"{str(path)!r} has the keys {list(stored)!r:.200}: patch saves others.")
    return version, stored, rope


def _expect(actual: Model, config: Any, settings: Any, rope: Any, path: str | Path) -> None:
    """Refuse a model that does not rotate as the saved one did."""
    if rope is not None:
        known = {name: rope[name] for name in configs.rope_values(config) if name in rope}
        config = configs.write(copy.deepcopy(config), known)
        settings = settings | {"rope_scaling": None}
    if found := differences(_rotation(config, settings), actual):
        raise ConfigError(
            f"ropecore saved {str(path)!r} from a model that rotated differently from this one: "
            f"{found[0]}. Load the model with the config that it had then ({rope!r:.2000}), and "
            "call ropecore.integrations.transformers.restore(model, folder)."
        )


def _patched(model: object) -> list[Any]:
    modules = model.modules() if isinstance(model, nn.Module) else ()
    return [part for part in modules if SETTINGS in vars(part)]


def settings_of(root: nn.Module) -> dict[str, Any]:
    return {name: vars(root).get(SETTINGS, {}).get(name, x) for name, x in DEFAULTS.items()}


def _write(model: Any, folder: str | os.PathLike[str], seal: bool = True) -> None:
    states = [settings_of(x) | {"config": configs.rope_values(x.config)} for x in _patched(model)]
    # One file cannot describe parts that were patched differently. Their configs still do.
    if not states or any(state != states[0] for state in states) or not os.path.isdir(folder):
        return
    # PEFT puts each named adapter in a folder of its own.
    adapters = [Path(folder, name) for name in getattr(model, "peft_config", None) or ()]
    for place in (Path(folder), *filter(Path.is_dir, adapters)):
        _replace(
            place / FILE, json.dumps({"format": FORMAT, **states[0]}, indent=2).encode() + b"\n"
        )
        if seal and (beside := place / (_ADAPTER if adapters else files.CONFIG)).is_file():
            _replace(beside, beside.read_bytes().rstrip() + _SEAL)


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}")  # Several ranks may be writing.
    draft.write_bytes(content)
    draft.replace(path)


def _scaled_config(model: Any) -> Iterator[edits.Write]:
    """Where only a part was patched, the whole model's config has to get its scaling."""
    parts = [x for x in _patched(model) if x is not model and settings_of(x)["rope_scaling"]]
    if parts and isinstance(model, PreTrainedModel):
        copies: dict[int, Any] = {}
        config = copy.deepcopy(model.config, copies)
        for part in parts:
            original = (undo.record(part) or undo.Undo()).replaced.get("config")
            configs.write(copies.get(id(original), config), configs.rope_values(part.config))
        yield vars(model), "config", config


def _save_pretrained(site: Site, stock: Function) -> Function:
    signature = inspect.signature(stock)

    def save_pretrained(self: nn.Module, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        scaled = list(_scaled_config(self))
        result = edits.meanwhile(scaled, lambda: stock(self, save_directory, *args, **kwargs))
        given = signature.bind(self, save_directory, *args, **kwargs).arguments | kwargs
        if given.get("is_main_process", True):
            _write(self, save_directory)
        return result

    return save_pretrained


def _upload(site: Site, stock: Function) -> Function:
    def upload(self: Any, working_dir: Any, *args: Any, **kwargs: Any) -> Any:
        _write(self, working_dir)  # `save_pretrained(push_to_hub=True)` has not yet returned.
        return stock(self, working_dir, *args, **kwargs)

    return upload


def _save_model(site: Site, stock: Function) -> Function:
    def save_model(self: Any, output_dir: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self.args.should_save:  # Sharded checkpoints never reach `save_pretrained`.
            folder = Path(self.args.output_dir if output_dir is None else output_dir)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / FILE).unlink(missing_ok=True)
            _write(self.model, folder, seal=False)
        return stock(self, output_dir, *args, **kwargs)

    return save_model


def _push(site: Site, stock: Function) -> Function:
    def push(self: Any, checkpoint_folder: Any, *args: Any, **kwargs: Any) -> Any:
        if self.is_world_process_zero():  # It copies a fixed list of files there, and pushes all.
            _write(self.model, self.args.output_dir, seal=False)
        return stock(self, checkpoint_folder, *args, **kwargs)

    return push


def _resume(site: Site, stock: Function) -> Function:
    def resume(self: Any, checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
        if checkpoint is not None and (path := Path(checkpoint, FILE)).is_file():
            _, settings, rope = _opened(path)
            for root in _patched(self.model) or list(outermost(self.model, PreTrainedModel))[:1]:
                own = settings_of(root) | {"rope_scaling": None, "ignore": settings["ignore"]}
                _expect(_rotation(root.config, own), root.config, settings, rope, path)
        return stock(self, checkpoint, *args, **kwargs)

    return resume


def _save_state(site: Site, stock: Function) -> Function:
    def save_to_json(self: Any, json_path: Any) -> None:
        stock(self, json_path)
        path = Path(json_path)
        if path.with_name(FILE).is_file() and _opened(path.with_name(FILE))[1]["rope_scaling"]:
            state = {_NOTICE: True, **json.loads(path.read_bytes())}
            _replace(path, json.dumps(state, indent=2).encode() + b"\n")

    return save_to_json


def _new_state(site: Site, stock: Function) -> Function:
    def new_state(self: Any, *args: Any, **kwargs: Any) -> None:
        diversions.renew(SITES)  # The Trainer may have been imported since the patch.
        kwargs.pop(_NOTICE, None)
        stock(self, *args, **kwargs)

    return new_state


SITES = (
    Site(PreTrainedModel, "save_pretrained", _save_pretrained),
    Site(PushToHubMixin, "_upload_modified_files", _upload),
    Site("peft.peft_model:PeftModel", "save_pretrained", _save_pretrained),
    Site("transformers.trainer:Trainer", "save_model", _save_model),
    Site("transformers.trainer:Trainer", "_push_from_checkpoint", _push),
    Site("transformers.trainer:Trainer", "_load_optimizer_and_scheduler", _resume),
    Site(TrainerState, "save_to_json", _save_state),
    Site(TrainerState, "__init__", _new_state),
)
