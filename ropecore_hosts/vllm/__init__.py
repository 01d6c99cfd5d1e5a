"""vLLM's plugin: M-RoPE positions from ropecore's plugins, and rotation by ropecore's kernels.

vLLM imports this module in every process, wanted or not, so it imports nothing heavy itself.
"""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import ropecore
from ropecore.errors import ConfigError, PluginError, PromptError, quietly, show, warn

if TYPE_CHECKING:
    import torch

    from ropecore.model import MRoPEModel

__all__ = ["MRoPEMixin", "register"]

_ENABLE = "ROPECORE_VLLM"
_ROTARY = "ROPECORE_VLLM_ROTARY"
_TRUNCATE = "ROPECORE_VLLM_TRUNCATE"
_METHOD = "get_mrope_input_positions"
# Under vLLM's logger, so that the line appears in its log.
_logger = logging.getLogger("vllm.ropecore")


class MRoPEMixin:
    """Gives a vLLM model class `SupportsMRoPE`. List it first among the bases.

    The plugin is found from the model's config, or by `ropecore_architecture`. vLLM stores whole
    positions only, so fractional ones are refused unless `ropecore_truncate` is true or
    `ROPECORE_VLLM_TRUNCATE` is 1.
    """

    supports_mrope: ClassVar[bool] = True
    ropecore_architecture: ClassVar[str | None] = None
    ropecore_truncate: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        first = next(base for base in cls.__mro__ if _METHOD in vars(base))
        if not issubclass(first, MRoPEMixin):
            raise TypeError(
                f"{cls.__name__} would take its positions from {first.__name__}. List MRoPEMixin "
                "first among its bases."
            )

    # Not __init__: vLLM reads that one's signature, and its models often skip their bases'.
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # vLLM's bases find the quantisation among the arguments, but `object` takes none.
        new = super().__new__
        self = new(cls) if new is object.__new__ else new(cls, *args, **kwargs)
        if "vllm_config" in kwargs:
            # A refusal belongs here, at the start. During a request, it would stop the server.
            self._ropecore_start(kwargs["vllm_config"].model_config)
        return self

    def get_mrope_input_positions(
        self, input_tokens: Sequence[int], mm_features: Iterable[Any]
    ) -> tuple[torch.Tensor, int]:
        """`(ids [axes, T], delta)` as integers, from vLLM's `MultiModalFeatureSpec`s."""
        model = self._ropecore_model
        positions = model.span_positions(input_tokens, _media_items(mm_features))
        if planned := positions._placed - len(positions):
            raise PromptError(
                f"{model.architecture} gives the next {planned} tokens positions of their own, "
                "but vLLM places every generated token as text. It cannot serve this prompt."
            )
        ids = positions.ids
        if ids.is_floating_point():
            self._ropecore_check_truncation(model)
            ids = ids.floor().long()
        # Down, not toward zero: decoding must agree with a longer prefill, and delta is negative.
        return ids, math.floor(positions.delta)

    def _ropecore_start(self, settings: Any) -> None:
        model = vars(self)["_ropecore_model"] = self._ropecore_load(settings.hf_config)
        _check_settings(model, settings)

    @cached_property
    def _ropecore_model(self) -> MRoPEModel:
        """For a model that was built without the keyword `vllm_config`."""
        return self._ropecore_load(cast(Any, self).config)

    def _ropecore_load(self, config: object) -> MRoPEModel:
        model = cast("MRoPEModel", ropecore.load(config, architecture=self.ropecore_architecture))
        if not model.supports_mrope:
            raise ConfigError(
                f"{type(self).__name__} has MRoPEMixin, but the plugin for {model.architecture} "
                "has no M-RoPE. Drop the mixin, or name another plugin in ropecore_architecture."
            )
        if model.span_positions([0], []).ids.is_floating_point():
            self._ropecore_check_truncation(model)
        return model

    def _ropecore_check_truncation(self, model: MRoPEModel) -> None:
        if not (self.ropecore_truncate or _is_set(_TRUNCATE)):
            raise ConfigError(
                f"{model.architecture} has fractional positions, but vLLM stores only integers. "
                f"Set {_TRUNCATE}=1 to accept that they are truncated."
            )


class _WhereServed(MRoPEMixin):
    """For vLLM's own classes. Those keep their own hook where no plugin has M-RoPE for the config.

    A generic class runs any model, and another may inherit a hook that its model never uses.
    """

    def _ropecore_start(self, settings: Any) -> None:
        try:
            is_served = _has_mrope(settings.hf_config, self.ropecore_architecture)
        except ConfigError:
            if settings.uses_mrope:
                raise
            return  # vLLM will not ask for positions, so it is no matter that we could give none.
        if is_served:
            super()._ropecore_start(settings)

    def get_mrope_input_positions(self, input_tokens: Any, mm_features: Any) -> Any:
        if "_ropecore_model" in vars(self):
            try:
                return super().get_mrope_input_positions(input_tokens, mm_features)
            except PromptError as error:  # Raising it here would stop the server.
                _logger.warning("vLLM places this prompt itself, as ropecore cannot: %s", error)
        return getattr(super(MRoPEMixin, self), _METHOD)(input_tokens, mm_features)


def _has_mrope(config: Any, architecture: str | None) -> bool:
    names = [architecture] if architecture else [*(config.architectures or ()), config.model_type]
    known = next(filter(ropecore.registry.supports, names), "")
    return (
        ropecore.registry.supports_mrope(known)
        and quietly(ropecore.load, config, architecture=architecture).supports_mrope
    )


def register() -> None:
    """The `vllm.general_plugins` entry point. It does nothing unless a variable enables it.

    `ROPECORE_VLLM=1` gives the positions, and `ROPECORE_VLLM_ROTARY=1` the rotation.
    """
    if _is_set(_ROTARY):
        from ropecore_hosts.vllm import layers

        layers.register(_ROTARY)
    if not _is_set(_ENABLE):
        return
    from vllm import ModelRegistry
    from vllm.model_executor.models.registry import _SPECULATIVE_DECODING_MODELS as DRAFT_HEADS

    for architecture, entry in list(ModelRegistry.models.items()):
        # A draft head is built with its target's config, and is given its target's positions.
        if architecture in DRAFT_HEADS or isinstance(entry, _Entry):
            continue
        if _is_served(architecture):
            ModelRegistry.models[architecture] = _Entry(architecture, entry)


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
    if issubclass(stock, MRoPEMixin) or not hasattr(stock, _METHOD):
        return stock
    name = None if _is_generic(architecture) else architecture
    members = {"__module__": __name__, "ropecore_architecture": name}
    return type(stock.__name__, (_WhereServed, stock), members)


def _is_generic(architecture: str) -> bool:
    return architecture.startswith("TransformersMultiModal")


def _is_served(architecture: str) -> bool:
    try:
        return _is_generic(architecture) or ropecore.registry.supports_mrope(architecture)
    except PluginError:  # Two plugins claim it. That is an error only for those who load it.
        return True


def _check_settings(model: MRoPEModel, settings: Any) -> None:
    name = model.architecture
    if not settings.uses_mrope:
        warn(
            f"vLLM finds no mrope_section in the config of {name}, so it will number the tokens "
            "0, 1, 2... and not ask ropecore. Add the section with --hf-overrides."
        )
        return
    if settings.mrope_num_dims != model.num_axes:
        raise ConfigError(
            f"{name} has {model.num_axes} position axes, but vLLM makes room for "
            f"{settings.mrope_num_dims}, going by the config's mrope_section. Correct that."
        )
    if (media := settings.multimodal_config) and media.is_multimodal_pruning_enabled():
        raise ConfigError(
            f"video_pruning_rate is {media.video_pruning_rate}. When vLLM prunes a video, it "
            f"overwrites the positions by rules of its own. Turn off pruning, or unset {_ENABLE}."
        )
    takes_media = getattr(settings, "is_multimodal_model", True)
    for modality in ("image", "video", "audio") if takes_media else ():
        if not media or media.get_limit_per_prompt(modality):
            _check_config_for(modality, model)
    _logger.info("%s takes its M-RoPE positions from ropecore.", name)


def _check_config_for(modality: str, model: MRoPEModel) -> None:
    """Refuse a config that lacks a key which the plugin reads only when it meets such an item."""
    try:
        quietly(model.span_positions, [0], [ropecore.MediaItem(modality, 0, 1, {})])
    except ConfigError as error:
        raise ConfigError(
            f"{error} The first {modality} would stop the server. Correct the config, as with "
            f"--hf-overrides, or set --limit-mm-per-prompt.{modality} to 0."
        ) from None
    except Exception:  # The item is made up, and has no sizes.
        return


def _media_items(features: Iterable[Any]) -> list[ropecore.MediaItem]:
    """`is_embed` is not needed: within a span, the token ids tell media from markers."""
    return [
        ropecore.MediaItem(
            feature.modality,
            feature.mm_position.offset,
            feature.mm_position.length,
            {name: field.data for name, field in (feature.data or {}).items()},
        )
        for feature in features
        if feature.modality != "prompt_embeds"  # That is text, given as embeddings.
    ]


def _is_set(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in ("", "0", "false", "1", "true"):
        raise ConfigError(f"{variable} is {show(value)}; use 1 or 0.")
    return value in ("1", "true")
