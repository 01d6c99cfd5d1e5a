"""`Wrapper`: a model that holds another plugin's language model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ropecore.blocks.attention import Steps, with_attention
from ropecore.config.rope_block import BLOCK_KEYS, ROPE_KEYS
from ropecore.config.shape import text_config
from ropecore.config.view import Config
from ropecore.hookspecs import hookimpl
from ropecore.layout import RopeLayout, steps_of
from ropecore.loading import nested_layout
from ropecore.spec import RotarySpec


@dataclass(frozen=True, eq=False, kw_only=True)
class Wrapper:
    """The `rope_config` hook of a model whose config has a section for its language model."""

    language_model: str | None = None
    """Its model type, unless the section names another. None: the section must name one."""
    keys: Sequence[str] = ("text_config",)
    """The section's possible names."""
    fixed: bool = False
    """Whether it is a `language_model` whatever the section says."""
    aliases: Sequence[str] = ()
    """Other model types that checkpoints have for `language_model`."""
    absent: Mapping[str, Any] = field(default_factory=dict)
    """The values of a section that is left out."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The values of keys that are left out, in place of the language model's own."""
    own_rope: bool = False
    """Whether rope keys beside the section belong to another part of the model."""
    others: Mapping[str, Wrapper] = field(default_factory=dict)
    """Further stacks of layers, by the names under which their specs are given."""
    attention: Steps = None
    """The step before attention, where it is not the language model's own."""
    one_axis: bool = True
    """Whether a language model with M-RoPE gets the same position on every axis."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        layout = self._inner_layout(config)
        specs, steps = dict(layout.specs), dict(layout.attention)
        for prefix, other in self.others.items():
            stack = other._inner_layout(config)
            for name, spec in stack.specs.items():
                own = prefix if name == "default" else f"{prefix}.{name}"
                specs[own] = spec
                found = {step for _, step in steps_of(stack, name, prefix)}
                steps[own] = found.pop() if len(found) == 1 else f"the {own} layers differ."
        if self.one_axis:
            specs = {name: spec and _on_one_axis(spec) for name, spec in specs.items()}
        return replace(layout, specs=specs, attention=steps)

    def _inner_layout(self, config: Config) -> RopeLayout:
        outer_type = config.section("rope_parameters").string("rope_type", default=None)
        if self.own_rope and outer_type in (None, "default"):  # A scaling there is a mistake.
            config = config.with_values(rope_parameters=None, **dict.fromkeys(ROPE_KEYS))
        section = text_config(config, *self.keys)
        fixed = self.fixed
        if section is config:
            if self.language_model is None:
                raise config.error(self.keys[0], "is missing. It describes the language model.")
            # Older checkpoints are flat: the language model's keys stand among the wrapper's.
            flat_keys = ("num_attention_heads", *BLOCK_KEYS, *ROPE_KEYS)
            if all(config.get(key) is None for key in flat_keys):
                section = config.section(self.keys[0]).with_defaults(**self.absent)
            fixed = True
        if fixed or section.string("model_type", default=None) in self.aliases:
            section = section.with_values(model_type=self.language_model)
        section = section.with_defaults(**self.defaults)
        layout = nested_layout(section, self.language_model)
        return layout if self.attention is None else with_attention(section, layout, self.attention)


def _on_one_axis(spec: RotarySpec) -> RotarySpec:
    return spec if spec.num_axes == 1 else spec.replace(axes=(), second_axes=None)
