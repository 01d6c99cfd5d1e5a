"""Warns where transformers has read a model's config file as another rotation than it states."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from ropecore.config.jsontext import read_json
from ropecore.errors import quietly, show, warn
from ropecore.loading import load
from ropecore.model import Model
from ropecore.spec import RotarySpec


def warn_if_misread(
    config: Any, rope_scaling: Mapping[str, Any] | None, plain: Model, scaled: Model
) -> None:
    """`plain` is what transformers runs, and `scaled` is what the patched model will."""
    try:
        if (path := _file(config)) is None:
            return
        data = read_json(path, str(path))
        theirs = quietly(load, type(config).from_dict(copy.deepcopy(data)))
        stated = quietly(load, data, rope_scaling=rope_scaling)
    except Exception:  # It is not this model's file, or not any more.
        return
    # A model that differs from transformers' reading of its file was changed on purpose.
    if theirs.specs != plain.specs or stated.specs == scaled.specs:
        return
    name = next(
        n for n in {**stated.specs, **scaled.specs} if stated.specs.get(n) != scaled.specs.get(n)
    )
    layers = f" in its {name} layers" if len(scaled.specs) > 1 else ""
    warn(
        f"{show(str(path))} states {_summary(stated.specs.get(name))}{layers}, but transformers "
        f"read it as {_summary(scaled.specs.get(name))}, and the patched model rotates that way. "
        "Put the whole rotation, with its rope_theta, in one rope_parameters block, and load the "
        "model again. `ropecore inspect --transformers` shows the difference."
    )


def _file(config: Any) -> Path | None:
    """In the model's folder or in the Hub's cache. The Hub itself is not asked."""
    if not (name := config.name_or_path):
        return None
    if Path(name).is_dir():
        return Path(name, "config.json")
    revision = getattr(config, "_commit_hash", None)
    found = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(found) if isinstance(found, str) else None


def _summary(spec: RotarySpec | None) -> str:
    if spec is None:
        return "no rotation"
    facts: dict[str, object]
    facts = {"rotated channels": spec.rotary_dim, "pairing": spec.pairing, "scale": spec.scale}
    if info := spec.scaling:
        scaling = {"rope_type": info.rope_type, "rope_theta": info.base, "factor": info.factor}
        facts = {**scaling, "trained length": info.trained_length, **facts}
    shown = (f"{k} {x:.10g}" if isinstance(x, float) else f"{k} {x}" for k, x in facts.items() if x)
    return f"({', '.join(shown)})"
