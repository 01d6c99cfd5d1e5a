"""Gives vLLM's own model classes the mixin, wherever a plugin has M-RoPE for the config."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import ropecore
from ropecore import ConfigError, PluginError, RopeError
from ropecore_hosts.engines.positions import has_mrope
from ropecore_hosts.vllm import admission
from ropecore_hosts.vllm.mixin import METHOD, MRoPEMixin, check_settings, logger


def register() -> None:
    from vllm import ModelRegistry
    from vllm.model_executor.models.registry import _SPECULATIVE_DECODING_MODELS as DRAFT_HEADS

    for architecture, entry in list(ModelRegistry.models.items()):
        # A draft head is built with its target's config, and is given its target's positions.
        if architecture in DRAFT_HEADS or isinstance(entry, _Entry):
            continue
        if _is_served(architecture):
            ModelRegistry.models[architecture] = _Entry(architecture, entry)
    admission.install()


class _WhereServed(MRoPEMixin):
    """For vLLM's own classes. Those keep their own hook where no plugin has M-RoPE for the config.

    A generic class runs any model, and another may inherit a hook that its model never uses.
    """

    @classmethod
    def _ropecore_load(cls, config: object) -> Any:
        is_served = has_mrope(config, cls.ropecore_architecture)
        return super()._ropecore_load(config) if is_served else None

    def _ropecore_start(self, config: Any) -> None:
        settings = config.model_config
        try:
            placer = vars(self)["_ropecore_placer"] = self._ropecore_load(settings.hf_config)
        except ConfigError:
            if settings.uses_mrope:
                raise
            return  # vLLM will not ask for positions, so it is no matter that we could give none.
        if placer and placer.model.num_axes == 1 and not settings.uses_mrope:
            logger.info("vLLM counts this model's tokens itself, and has no place for its rule.")
        elif placer:
            check_settings(placer.model, settings)

    def get_mrope_input_positions(self, input_tokens: Any, mm_features: Any) -> Any:
        if placer := vars(self).get("_ropecore_placer"):
            try:
                # With no default timing: the class has its own, and it differs among models.
                return placer.place(input_tokens, admission.media_items(mm_features))
            except RopeError as error:  # Raising it here would stop the server.
                logger.info("vLLM places this prompt by its own rules and defaults: %s", error)
        return getattr(super(MRoPEMixin, self), METHOD)(input_tokens, mm_features)


@dataclass(frozen=True)
class _Entry:
    """Stands in vLLM's registry in place of `stock`, and imports the model only when it would.

    `register_model` would do too, but vLLM would then cache what it learns about the class under
    the hash of this file, and go on using that after the model's own code had changed.
    """

    architecture: str
    stock: Any

    def inspect_model_cls(self) -> Any:
        return self.stock.inspect_model_cls()

    def load_model_cls(self) -> type:
        return _with_mixin(self.stock.load_model_cls(), self.architecture)


@cache
def _with_mixin(stock: type, architecture: str) -> type:
    if issubclass(stock, MRoPEMixin) or not hasattr(stock, METHOD):
        return stock
    members = {"__module__": __name__, "ropecore_architecture": _plugin_name(architecture)}
    return type(stock.__name__, (_WhereServed, stock), members)


def _plugin_name(architecture: str) -> str | None:
    """None for a class that runs any model, whose config then names the plugin."""
    return None if architecture.startswith("TransformersMultiModal") else architecture


def _is_served(architecture: str) -> bool:
    if _plugin_name(architecture) is None:
        return True
    try:
        return ropecore.registry.supports_mrope(architecture, strict=False)
    except PluginError:  # Two plugins claim it. That is an error only for those who load it.
        return True
