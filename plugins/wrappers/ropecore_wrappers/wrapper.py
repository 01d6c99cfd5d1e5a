"""`Wrapper`: where a config keeps its language model, and what that defaults to."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ropecore import Config, RopeLayout, RotarySpec, hookimpl, nested_layout, text_config

ROPE_KEYS = ("rope_parameters", "rope_scaling", "rope_theta", "partial_rotary_factor")


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A section holds the language model, a `model_type` unless it names another."""

    model_type: str | None
    _: KW_ONLY
    keys: Sequence[str] = ("text_config",)
    """The section's possible names."""
    fixed: bool = False
    """Whether the language model is a `model_type` whatever the section says."""
    aliases: Sequence[str] = ()
    """Other names that checkpoints have for `model_type`."""
    absent: Mapping[str, Any] = field(default_factory=dict)
    """The values of a section that is left out."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The values of keys that are left out, in place of the language model's own."""
    own_rope: bool = False
    """Whether rope keys beside the section belong to another part of the model."""
    others: Mapping[str, "Wrapper"] = field(default_factory=dict)
    """Further stacks of layers, by the names under which their specs are given."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The layers are the language model's, and every pair follows the one axis."""
        layout = self.layout(config)
        specs = dict(layout.specs)
        for prefix, other in self.others.items():
            for name, spec in other.layout(config).specs.items():
                specs[prefix if name == "default" else f"{prefix}.{name}"] = spec
        specs = {name: spec and _on_one_axis(spec) for name, spec in specs.items()}
        return RopeLayout(specs, layout.layers, layout.context_length)

    def layout(self, config: Config) -> RopeLayout:
        outer_type = config.section("rope_parameters").string("rope_type", default=None)
        if self.own_rope and outer_type in (None, "default"):  # A scaling there is a mistake.
            config = config.with_values(
                rope_parameters=None, rope_theta=None, partial_rotary_factor=None
            )
        section = text_config(config, *self.keys)
        fixed = self.fixed
        if section is config:
            if self.model_type is None:
                raise config.error(self.keys[0], "is missing. It describes the language model.")
            # Older checkpoints are flat: the language model's keys stand among the wrapper's.
            if all(config.get(key) is None for key in ("num_attention_heads", *ROPE_KEYS)):
                section = config.section(self.keys[0]).with_defaults(**self.absent)
            fixed = True
        if fixed or section.string("model_type", default=None) in self.aliases:
            section = section.with_values(model_type=self.model_type)
        return nested_layout(section.with_defaults(**self.defaults), self.model_type)


def _on_one_axis(spec: RotarySpec) -> RotarySpec:
    """A language model with M-RoPE is given the same position on every axis."""
    return spec if spec.num_axes == 1 else spec.replace(axes=(), second_axes=None)
