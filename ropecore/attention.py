"""`AttentionSpec`: all that one layer does between its projections and its attention."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ropecore.errors import ConfigError, TensorError, show
from ropecore.forking import importing
from ropecore.limits import MAX_HEAD_DIM
from ropecore.spec import RotarySpec, finite, whole

if TYPE_CHECKING:
    from torch import Tensor

    from ropecore.kernels.options import QKNorm
    from ropecore.rotary import Rotary

_PARAMETERS = ("q_weight", "k_weight", "q_bias", "k_bias")


@dataclass(frozen=True, kw_only=True)
class AttentionSpec:
    """One layer's step before attention: clip, norm, rotation, and the softmax scale."""

    head_dim: int
    """The size of the heads that `rotary` takes. In latent attention, the rotated part."""
    softmax_scale: float
    """The whole number, with the spec's `softmax_factor`. A query scale stays apart."""
    norm: Literal["rms", "layer"] | None = None
    """The kind of QK-norm. The five fields after it are those of `QKNorm`."""
    eps: float = 1e-6
    weight_offset: float = 0.0
    across_heads: bool = False
    after_rotation: bool = False
    only: Literal["q", "k"] | None = None
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    """The norm's parameters, such as "q_weight", each with its shape in the checkpoint."""
    v_norm_eps: float | None = None
    """For an RMS norm on v, or on the latent."""
    clip: float | None = None
    """A bound for q, k and v, which the engine applies before all else."""
    spec: RotarySpec | None = None
    """The layer's rotation. `Model.attention` fills it in, so a plugin leaves it out."""

    def __post_init__(self) -> None:
        if self.norm not in ("rms", "layer", None):
            raise ConfigError(f"norm is {show(self.norm)}; use 'rms', 'layer' or None.")
        if self.only not in ("q", "k", None):
            raise ConfigError(f"only is {show(self.only)}; use 'q', 'k' or None.")
        taken = [n for n in _PARAMETERS if self.norm and n.startswith(self.only or "")]
        if not set(self.shapes) <= set(taken):
            raise ConfigError(f"shapes names {list(self.shapes)}, which this norm cannot take.")
        for name in ("softmax_scale", "eps", "weight_offset", "v_norm_eps", "clip"):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = finite(name, value)
        if min(self.softmax_scale, self.clip or 1) <= 0 or min(self.eps, self.v_norm_eps or 0) < 0:
            raise ConfigError("softmax_scale and clip must be above 0, and no eps below 0.")
        vars(self)["head_dim"] = whole("head_dim", self.head_dim, 2, MAX_HEAD_DIM)
        vars(self)["shapes"] = {n: tuple(self.shapes[n]) for n in _PARAMETERS if n in self.shapes}

    @cached_property
    def rotary(self) -> Rotary:
        """The layer's rotary. Where the layer has none, it turns nothing."""
        return rotary_for(self.spec or unrotated(self.head_dim, 1), [self])

    @property
    def norm_parameters(self) -> tuple[str, ...]:
        """Which of `q_weight`, `k_weight`, `q_bias` and `k_bias` the checkpoint has."""
        return tuple(self.shapes)

    def qk_norm(self, **parameters: Tensor) -> QKNorm | None:
        """This layer's `QKNorm`, from the checkpoint's `norm_parameters`, or None."""
        from ropecore.kernels.options import QKNorm

        if wrong := sorted(parameters.keys() ^ self.shapes.keys()):
            state = "is missing" if wrong[0] in self.shapes else "was given"
            takes = ", ".join(self.shapes) or "no parameters"
            raise TensorError(f"{show(wrong[0])} {state}, but this layer's norm takes {takes}.")
        for name, value in parameters.items():
            self._check_shape(name, value)
        if self.norm is None:
            return None
        options = ("eps", "weight_offset", "across_heads", "after_rotation", "only")
        given: dict[str, Any] = {name: getattr(self, name) for name in options} | parameters
        return QKNorm(kind=self.norm, **given)

    def _check_shape(self, name: str, value: Any) -> None:
        import torch

        if not isinstance(value, torch.Tensor):
            raise TensorError(f"{name} is {show(value)}; it must be a tensor.")
        count, size = torch.Size(self.shapes[name]).numel(), self.head_dim
        by_head = value.ndim == 1 or (value.ndim == 2 and value.shape[1] == size)
        if by_head and value.numel() == count:
            return
        # Heads that are normalised one by one may be split among ranks. A bare [D] is no such
        # share, since the kernel would use it for every head.
        is_share = by_head and 0 < value.numel() < count and value.numel() % size == 0
        if is_share and not self.across_heads and value.shape != (size,):
            return
        why = " Its statistic spans all heads, so it cannot be split among ranks."
        raise TensorError(
            f"{name} has the shape {list(value.shape)}, but this layer's is "
            f"{list(self.shapes[name])}.{why * (is_share and self.across_heads)}"
        )


def rotary_for(spec: RotarySpec, steps: Iterable[object]) -> Rotary:
    """The rotary of layers with these steps, which knows whether their keys can be shifted."""
    with importing():
        from ropecore.rotary import Rotary

    rotary = Rotary(spec)
    for step in steps:
        if not (isinstance(step, AttentionSpec) and step.after_rotation and step.only != "q"):
            continue
        if step.norm == "layer" or step.shapes.keys() & {"k_weight", "k_bias"}:
            rotary._shifts_keys = False
    return rotary


def unrotated(head_dim: int, num_axes: int) -> RotarySpec:
    """A spec that takes a model's positions, and turns nothing."""
    return RotarySpec(head_dim=head_dim, inv_freq=[0.0] * (head_dim // 2), num_axes=num_axes)
