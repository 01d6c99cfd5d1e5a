"""Keeps what `patch` was given in a file beside every saved model, adapter and checkpoint.

An adapter is saved with no model config, and no config key holds `fixed_length`.
"""

import contextlib
import importlib
import inspect
import json
import logging
import os
import uuid
from pathlib import Path
from typing import Any

from torch import nn
from transformers.utils import cached_file

from ropecore.config.jsontext import read_json
from ropecore.errors import ConfigError, check_format, show
from ropecore_hosts.transformers.diversions import Function, Site

FILE = "ropecore_patch.json"
FORMAT = 1
SETTINGS = "_ropecore_settings"
DEFAULTS: dict[str, Any] = {"rope_scaling": None, "fixed_length": None, "fuse_norms": True}

_TOLD = "has told the user"
_logger = logging.getLogger("ropecore")


def prepare(settings: dict[str, Any]) -> None:
    """PEFT wraps a model after it is patched, and may save it before it has ever run."""
    if _moves_logits(settings):
        with contextlib.suppress(ImportError):
            importlib.import_module("peft")


def read(source: str | os.PathLike[str], **hub_options: Any) -> dict[str, Any]:
    """The arguments of `patch`, from a folder or a Hub repository."""
    try:
        path = cached_file(os.path.expanduser(source), FILE, **hub_options)
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"{show(os.fspath(source))} gave no {FILE}, which is written when a patched model is "
            f"saved: {error}"
        ) from None
    if path is None:
        raise ConfigError(f"{show(os.fspath(source))} has no {FILE}.")
    stored = read_json(path, path, advice="It is not the file that a patched model saved.")
    check_format(FILE, stored.pop("format", None), FORMAT)
    if stored.keys() != DEFAULTS.keys():
        raise ConfigError(f"{path}: has the keys {show(list(stored))}, not {list(DEFAULTS)}.")
    return stored


def _moves_logits(settings: dict[str, Any]) -> bool:
    return bool(settings["rope_scaling"] or settings["fixed_length"])


def _write(model: nn.Module, folder: str | os.PathLike[str]) -> None:
    found = [vars(part)[SETTINGS] for part in model.modules() if SETTINGS in vars(part)]
    if not found or not os.path.isdir(folder):
        return
    stored, *others = ({name: each[name] for name in DEFAULTS} for each in found)
    if any(other != stored for other in others):
        _logger.warning("No %s was saved: the model's parts were patched differently.", FILE)
        return
    # PEFT puts each named adapter in a folder of its own.
    adapters = [Path(folder, name) for name in getattr(model, "peft_config", None) or ()]
    for place in (Path(folder), *filter(Path.is_dir, adapters)):
        draft = place / f".{uuid.uuid4().hex}"  # Several ranks may be writing.
        draft.write_text(json.dumps({"format": FORMAT, **stored}, indent=2) + "\n")
        draft.replace(place / FILE)
    if _moves_logits(stored) and not found[0].get(_TOLD):
        found[0][_TOLD] = True
        _logger.warning(
            "ropecore saved this model's rope_scaling and fixed_length in %r. transformers and "
            "PEFT do not read that file. After loading, call "
            "ropecore.integrations.transformers.restore(model, folder).",
            os.path.join(folder, FILE),
        )


def _save_pretrained(site: Site, stock: Function) -> Function:
    signature = inspect.signature(stock)

    def save_pretrained(self: nn.Module, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        result = stock(self, save_directory, *args, **kwargs)
        given = signature.bind(self, save_directory, *args, **kwargs).arguments | kwargs
        if given.get("is_main_process", True):
            _write(self, save_directory)
        return result

    return save_pretrained


def _save_model(site: Site, stock: Function) -> Function:
    def save_model(self: Any, output_dir: Any = None, *args: Any, **kwargs: Any) -> Any:
        result = stock(self, output_dir, *args, **kwargs)
        if self.args.should_save:  # Sharded checkpoints never reach `save_pretrained`.
            folder = self.args.output_dir if output_dir is None else output_dir
            os.makedirs(folder, exist_ok=True)
            _write(self.model, folder)
        return result

    return save_model


SITES = (
    Site("transformers.modeling_utils:PreTrainedModel", "save_pretrained", _save_pretrained),
    Site("peft.peft_model:PeftModel", "save_pretrained", _save_pretrained),
    Site("transformers.trainer:Trainer", "save_model", _save_model),
)
