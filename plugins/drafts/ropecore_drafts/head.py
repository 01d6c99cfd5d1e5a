"""What draft heads share: they borrow another model's type, and often its rule."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ropecore import Config, Pairing, RopeLayout, hookimpl, nested_layout, text_config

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
    return nested_layout(text.with_values(**values, model_type=name, architectures=None))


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

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        text = own_section(config).with_defaults(**self.defaults)
        if text.section("rope_parameters").section("full_attention"):
            text.section("rope_parameters").ignore("rope_type")  # vLLM adds it beside the blocks.
        name = self.model if isinstance(self.model, str) else self.model(text)
        return with_flagged_pairing(text, as_model(text, name))
