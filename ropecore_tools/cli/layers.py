"""Facts about a loaded model's layers and pairs that several commands show."""

import math
from collections.abc import Sequence
from typing import Any

from ropecore.frequencies.scalings import Unscaled
from ropecore.layout import steps_of
from ropecore.model import Model
from ropecore.spec import RotarySpec


def layer_names(model: Model, count: int = 1) -> Sequence[str | None]:
    """Each layer's spec name. Where the config gives no number of layers, `count` is assumed."""
    if model.layers is not None:
        return model.layers
    first = next(iter(model._layout.specs))
    return [first if first in model.specs else None] * count


def layer_types(model: Model, count: int = 1) -> Sequence[str | None]:
    """As `layer_names`, but a type with no rotary keeps its name, for its query scale."""
    return model._layout.layers or [next(iter(model._layout.specs))] * count


def query_scale(model: Model, layer_type: str | None) -> str | None:
    """The factor on that type's queries, in words that tell any two apart."""
    if (scale := model._layout.query_scales.get(layer_type)) is None or not scale.strength:
        return None
    offset = f", offset {scale.offset}" if scale.offset else ""
    return f"{scale.curve}, length {scale.length}, strength {float(scale.strength)!r}{offset}"


def step_facts(model: Model, layer: int | str) -> dict[str, Any]:
    """A layer's step: the fields that are in use, or why it is refused."""
    is_known = isinstance(layer, int) or layer in model._layout.specs
    name, step = steps_of(model._layout, layer, model.architecture)[0] if is_known else (None, None)
    if step is None or isinstance(step, str):
        return {"refused": step} if step else {"softmax": False}
    names = ["head_dim"] * (name not in model.specs) + ["softmax_scale", "clip", "v_norm_eps"]
    if step.norm:
        names += ["norm", "weight_offset", "across_heads", "after_rotation", "only"]
    facts = {name: getattr(step, name) for name in names if getattr(step, name)}
    return facts | ({"eps": step.eps, **step.shapes} if step.norm else {})


def layers_by_spec(model: Model) -> dict[str, list[int]]:
    """The layers of each spec, in the order of first use. Specs that no layer uses come last."""
    layers: dict[str, list[int]] = {}
    for index, name in enumerate(layer_names(model)):
        if name is not None:
            layers.setdefault(name, []).append(index)
    return layers | {name: [] for name in sorted(model.specs) if name not in layers}


def wavelength(inv_freq: float) -> float:
    """The number of positions in which a pair turns once."""
    return math.tau / abs(inv_freq) if inv_freq else math.inf


def unscaled(spec: RotarySpec) -> Sequence[float] | None:
    """The frequencies before scaling, or None where the plugin computed its own."""
    if spec.scaling is None:
        return None
    if spec.scaling.rope_type == "default":
        return spec.inv_freq
    return Unscaled(spec.scaling.base, len(spec.inv_freq), None).inv_freq


def longer_variants(spec: RotarySpec) -> dict[str, RotarySpec]:
    """What a length-dependent spec becomes for longer sequences, by a label that says when."""
    variants = {f"above {step.above} tokens": spec.at_length(step.above + 1) for step in spec.steps}
    if ntk := spec.dynamic_ntk:
        length = round(ntk.trained_length * max(ntk.factor, 2))
        variants[f"at {length} tokens"] = spec.at_length(length)
    return variants
