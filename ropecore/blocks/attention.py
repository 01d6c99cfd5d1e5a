"""`Attention`: a model's step before attention, by the config keys that decide it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ropecore.attention import AttentionSpec
from ropecore.config.shape import head_size
from ropecore.config.view import REQUIRED, Config
from ropecore.errors import ConfigError, show
from ropecore.layout import RopeLayout
from ropecore.spec import RotarySpec

# The usual names of the layer types that have no softmax attention.
_NO_SOFTMAX = ("linear_attention", "conv")


@dataclass(frozen=True, kw_only=True)
class Attention:
    """`Attention()` has no norm, and scales by `head_dim ** -0.5`."""

    norm: Literal["rms", "layer"] | None = None
    """The kind of QK-norm."""
    switch: tuple[str, bool] | None = None
    """The flag that turns the norm on, and its default. A null is false."""
    eps: float | None = 1e-6
    """None: the config must give one."""
    eps_key: str | Sequence[str] | None = "rms_norm_eps"
    """The key that overrides `eps`, or its spellings, of which the first that is written wins.
    None where the model's code has the number written in."""
    weights: Literal["shared", "per_head"] | None = "shared"
    """`[D]` for all heads, `[H, D]`, or none. A norm across heads has `[H*D]`."""
    bias: bool = False
    weight_offset: float = 0.0
    across_heads: bool = False
    after_rotation: bool = False
    only: Literal["q", "k"] | None = None
    kv_heads: int | None = None
    """The default of `num_key_value_heads`, for weights by head. None: as many as q has."""
    v_norm: bool = False
    """Whether v, or the latent, has an RMS norm, with the same eps."""
    scale: float | Callable[[Config], float] | None = None
    """The softmax scale, before the spec's `softmax_factor`."""
    scale_key: str | None = None
    """The key that overrides `scale`. Beside a `scale`, its null is refused."""
    multiplier: tuple[str, float] | None = None
    """A key that multiplies q or k, and its default. It goes into the softmax scale."""
    nope_head_dim: int | None = None
    """In latent attention, the default of `qk_nope_head_dim`, which counts for the scale."""
    clip_key: str | None = None
    assumes: Mapping[str, object] = field(default_factory=dict, hash=False)
    """Keys that only some of the model's implementations read. Any other value is refused."""

    def spec(self, config: Config, rotation: RotarySpec | None) -> AttentionSpec:
        """The step of a layer that rotates with `rotation`, or not at all."""
        for key, value in self.assumes.items():
            if config.get(key) not in (None, value):
                only = f"this model's implementations agree only on {show(value)}"
                raise config.error(key, f"is {show(config[key])}, and {only}.")
        size = rotation.head_dim if rotation else head_size(config)
        step = AttentionSpec(
            head_dim=size,
            softmax_scale=self._scale(config, size) * (rotation.softmax_factor if rotation else 1),
            v_norm_eps=self._eps(config) if self.v_norm else None,
            clip=config.number(self.clip_key, default=None) if self.clip_key else None,
        )
        if not (self.norm and (self.switch is None or is_on(config, *self.switch))):
            return step
        kinds = ["weight"] * bool(self.weights) + ["bias"] * self.bias
        shapes = {side: self._shape(config, side, size) for side in self.only or "qk"}
        return replace(
            step,
            norm=self.norm,
            eps=self._eps(config),
            weight_offset=self.weight_offset,
            across_heads=self.across_heads,
            after_rotation=self.after_rotation,
            only=self.only,
            shapes={f"{side}_{kind}": shapes[side] for side in shapes for kind in kinds},
        )

    def _scale(self, config: Config, size: int) -> float:
        if self.nope_head_dim is not None:
            size += config.integer("qk_nope_head_dim", default=self.nope_head_dim, minimum=0)
        scale = self.scale(config) if callable(self.scale) else self.scale
        scale = size**-0.5 if scale is None else scale
        if self.scale_key:
            if self.scale is not None and config.get(self.scale_key, True) is None:
                # The model's code passes the null on, and so does not use its own default.
                raise config.error(self.scale_key, "is null. Give the softmax scale.")
            scale = config.number(self.scale_key, default=scale)
        if self.multiplier:
            key, default = self.multiplier
            scale *= config.number(key, default=default)
        return scale

    def _eps(self, config: Config) -> float:
        if self.eps_key is None:
            if self.eps is None:
                raise TypeError("Attention needs an eps, or an eps_key.")
            return self.eps
        keys = [self.eps_key] if isinstance(self.eps_key, str) else self.eps_key
        key = next((key for key in keys if config.get(key) is not None), keys[-1])
        return config.number(
            key, default=REQUIRED if self.eps is None else self.eps, positive=False
        )

    def _shape(self, config: Config, side: str, size: int) -> tuple[int, ...]:
        if not self.weights or (self.weights == "shared" and not self.across_heads):
            return (size,)
        heads, key = config.integer("num_attention_heads"), "num_key_value_heads"
        if side == "k" and config.get(key, True) is not None:  # A null means as many as q has.
            heads = config.integer(key, default=self.kv_heads or heads)
        return (heads * size,) if self.across_heads else (heads, size)


def is_on(config: Config, key: str, default: bool) -> bool:
    """A flag whose null is false, since the models' code only tests the value."""
    return config.flag(key, default=default and key not in config)


# None is a layer with no softmax attention. Text is the reason why a step cannot be expressed.
Step = Attention | AttentionSpec | str | None
Steps = Step | Mapping[str | None, Step] | Callable[[Config, int], Step]


def with_attention(config: Config, layout: RopeLayout, steps: Steps) -> RopeLayout:
    """The layout, with one step for all layers, one for each spec name, or `steps(config, index)`.

    Unless a mapping names them, layers of the types "linear_attention" and "conv" get None. A bad
    key refuses only `model.attention`, since the rotation does not need it.
    """
    names: Sequence[str | None] = layout.layers or [next(iter(layout.specs))]

    def build(name: str | None, index: int = 0) -> AttentionSpec | str | None:
        try:
            if isinstance(steps, Mapping):
                step = steps[name]
            elif name in _NO_SOFTMAX:
                return None
            else:
                step = steps(config, index) if callable(steps) else steps
            rotation = layout.specs.get(name or "")
            return step.spec(config, rotation) if isinstance(step, Attention) else step
        except ConfigError as error:
            return str(error)

    built: dict[int | str | None, AttentionSpec | str | None] = {}
    if callable(steps):
        for index, name in enumerate(names):
            step = build(name, index)
            if built.setdefault(name, step) != step:  # Only the exceptions go by index.
                built[index] = step
    else:
        wanted = steps if isinstance(steps, Mapping) else dict.fromkeys(names)
        built = {name: build(name) for name in wanted if name is None or name in layout.specs}
    # An earlier step by index would hide the new one by name.
    hidden = {index for index, name in enumerate(names) if name in built}
    kept = {place: step for place, step in layout.attention.items() if place not in hidden}
    return replace(layout, attention=kept | built)
