"""`Step`: a layer's step before attention as vectors hold it, and the check against it."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from ropecore.attention import AttentionSpec
from ropecore.errors import ConfigError
from ropecore.model import Model
from ropecore_tools.kit.compare import Failure, about, layer_name

# How far a measured number may be off, relative to its size.
_TOLERANCES = {"softmax_scale": 2e-5, "eps": 1e-3, "v_norm_eps": 1e-3, "clip": 1e-5}
_UNSEEN = ("softmax_scale", "head_dim", "eps", "across_heads", "after_rotation")


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """The fields of `AttentionSpec`. Those in `_UNSEEN` are None where they make no difference."""

    softmax_scale: float | None = None
    head_dim: int | None = None
    norm: str | None = None
    eps: float | None = None
    weight_offset: float = 0.0
    across_heads: bool | None = None
    after_rotation: bool | None = None
    only: str | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    v_norm_eps: float | None = None
    clip: float | None = None

    @classmethod
    def of(cls, spec: AttentionSpec) -> Self:
        unused = () if spec.norm else (*_UNSEEN[2:], "only", "weight_offset")
        return cls(**{name: getattr(spec, name) for name in FIELDS if name not in unused})


FIELDS = tuple(each.name for each in dataclasses.fields(Step))
# Text says why no step expresses the layer. None is a layer with no softmax attention.
Steps = Mapping[int | str | None, Step | str | None]


def described(
    model: Model, steps: Steps
) -> Iterator[tuple[int | str | None, AttentionSpec | None, Step | str | None]]:
    """The recorded layers for which the plugin gives an answer: its own, and the recorded one."""
    recorded = dict(steps)
    if None in recorded and model.layers:
        recorded |= dict.fromkeys(range(len(model.layers)), recorded.pop(None))
    seen = set()
    for layer, want in recorded.items():
        name = (model.layers or ())[layer : layer + 1] if isinstance(layer, int) else layer
        own = model._layout.attention.get(layer)
        if (key := (name, id(own), id(want))) not in seen:
            seen.add(key)
            try:
                yield layer, model.attention(layer), want
            except ConfigError:  # A refusal is no silent mistake. The gaps name it.
                continue


def expect_steps(model: Model, steps: Steps) -> None:
    for layer, got, want in described(model, steps):
        with about(f"the attention of {layer_name(layer)}"):
            if isinstance(want, str):
                raise Failure(f"it must be refused, since {want}. Give that reason as its step.")
            if (got is None) != (want is None):
                mine, theirs = ("no", "one") if want else ("a", "none")
                raise Failure(f"it has {mine} softmax attention, but the vectors have {theirs}.")
            if got and want:
                _expect_step(Step.of(got), want)


def _expect_step(got: Step, want: Step) -> None:
    for name in FIELDS:
        mine, theirs = getattr(got, name), getattr(want, name)
        if name == "shapes":  # `[H, D]` and `[H*D]` are the same to a norm.
            is_same = _counts(mine) == _counts(theirs)
        elif name in _TOLERANCES and mine is not None and theirs is not None:
            is_same = math.isclose(mine, theirs, rel_tol=_TOLERANCES[name], abs_tol=1e-15)
        else:
            is_same = mine == theirs or (theirs is None and name in _UNSEEN)
        if not is_same:
            raise Failure(f"{name} is {mine!r}, but the vectors have {theirs!r}.")


def _counts(shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    return {name: math.prod(shape) for name, shape in shapes.items()}
