"""What draft heads share: they borrow another model's type, and often its rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ropecore import (
    AttentionSpec,
    Config,
    ConfigError,
    Pairing,
    RopeLayout,
    hookimpl,
    nested_layout,
    text_config,
)

PAIRING_FLAGS: dict[str, Pairing] = {"is_neox_style": "half", "rope_is_neox_style": "half"}
"""For DFlash, vLLM reads the first and SGLang both. For EAGLE, only SGLang reads the second."""


def own_section(config: Config) -> Config:
    """The section that describes the head's layers, with no word about its borrowed model type."""
    config.ignore("model_type")
    if config.get("model_type") == "eagle" and "hidden_size" not in config:
        return text_config(config, "model")  # as older releases of vLLM save a head
    config.ignore("model")  # vLLM's copy of the head's config
    return text_config(config, "transformer_layer_config", "text_config")


def as_model(text: Config, name: str, **values: Any) -> RopeLayout:
    """The layout that the plugin for `name` gives this config, with some values changed."""
    layout = nested_layout(text.with_values(**values, model_type=name, architectures=None))
    if text.get("kv_lora_rank") or text.get("qk_rope_head_dim"):
        _refuse_other_scalings(text, layout)
    steps = {place: _with_stated_eps(text, step) for place, step in layout.attention.items()}
    return replace(layout, attention=steps)


def _refuse_other_scalings(text: Config, layout: RopeLayout) -> None:
    types = {spec.scaling.rope_type for spec in layout.specs.values() if spec and spec.scaling}
    if types - {"default", "yarn"}:
        key = "rope_scaling" if text.get("rope_scaling") else "rope_parameters"
        text.refuse(key, "must be YaRN: the engines take any scaling of latent attention for that.")


def _with_stated_eps(text: Config, step: AttentionSpec | str | None) -> AttentionSpec | str | None:
    """The engines give a latent's norm `rms_norm_eps`, where transformers has 1e-6 written in."""
    if not isinstance(step, AttentionSpec) or step.v_norm_eps is None or step.norm:
        return step
    try:
        return replace(step, v_norm_eps=text.number("rms_norm_eps"))
    except ConfigError as error:
        return str(error)


def plain(value: Any) -> Any:
    """A value as the file has it, to put into another section."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, tuple) else value


def with_flagged_pairing(text: Config, layout: RopeLayout) -> RopeLayout:
    flags = {text.flag(key, default=None) for key in PAIRING_FLAGS} - {None}
    if len(flags) > 1:
        raise text.error("is_neox_style", "contradicts rope_is_neox_style. Remove one of them.")
    if not flags:
        return layout
    pairing: Pairing = "half" if True in flags else "adjacent"
    specs = {name: spec and spec.replace(pairing=pairing) for name, spec in layout.specs.items()}
    return replace(layout, specs=specs)


@dataclass(frozen=True, eq=False)
class Like:
    """A head with a config of its own, whose layers are those of another plugin's model."""

    model: str | Callable[[Config], str]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    required: Sequence[str] = ()
    """Sizes whose defaults follow the head's model type, which the engines overwrite."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        text = own_section(config).with_defaults(**self.defaults)
        for key in () if "dim" in text else self.required:  # A params.json has its own rules.
            text.integer(key)
        if text.section("rope_parameters").section("full_attention"):
            text.section("rope_parameters").ignore("rope_type")  # vLLM adds it beside the blocks.
        name = self.model if isinstance(self.model, str) else self.model(text)
        return with_flagged_pairing(text, as_model(text, name))
