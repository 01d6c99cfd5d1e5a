"""Model folders that an engine can open."""

import json
import tempfile
from pathlib import Path

from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig


def model_folder(parent, config, files=None):
    folder = Path(tempfile.mkdtemp(dir=parent))
    for name, content in {"config.json": config, **(files or {})}.items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def stand_in_for_remote_code(config, known=()):
    """Give a config class to each model type whose class only the checkpoint carries.

    The class has no defaults, so such a case proves nothing about the keys that it leaves out.
    """
    model_type = config.get("model_type")
    if model_type and model_type not in known and model_type not in CONFIG_MAPPING:
        members = {"model_type": model_type, "__init__": _set_each_key, "is_stand_in": True}
        AutoConfig.register(model_type, type(f"{model_type}Config", (PreTrainedConfig,), members))
    for section in config.values():
        if isinstance(section, dict):
            stand_in_for_remote_code(section, known)


def _set_each_key(self, **keys):
    block = keys.pop("rope_parameters", None) or keys.pop("rope_scaling", None)
    for key, value in keys.items():
        if isinstance(value, dict) and "model_type" in value:
            keys[key] = AutoConfig.for_model(**value)
        elif key == "block_configs":
            keys[key] = [_Record({part: _Record(each) for part, each in b.items()}) for b in value]
    vars(self).update(keys)
    if block or "rope_theta" in keys:
        self.rope_parameters = dict(block or {})
    PreTrainedConfig.__init__(self, **keys)


class _Record(dict):
    """A section whose keys are read as attributes."""

    def __getattr__(self, key):
        if key not in self:
            raise AttributeError(key)
        return self[key]
