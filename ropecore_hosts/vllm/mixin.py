"""`MRoPEMixin`: a vLLM model's positions, and all that can be refused when it is built."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import ropecore
from ropecore import ConfigError
from ropecore_hosts.engines.positions import Placer, load
from ropecore_hosts.vllm import admission

if TYPE_CHECKING:
    from torch import Tensor

METHOD = "get_mrope_input_positions"
# Under vLLM's logger, so that the lines appear in its log.
logger = logging.getLogger("vllm.ropecore")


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
        first = next(base for base in cls.__mro__ if METHOD in vars(base))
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
            self._ropecore_start(kwargs["vllm_config"])
        return self

    def get_mrope_input_positions(
        self, input_tokens: Sequence[int], mm_features: Iterable[Any]
    ) -> tuple[Tensor, int]:
        """`(ids [axes, T], delta)` as integers, from vLLM's `MultiModalFeatureSpec`s."""
        return self._ropecore_placer.place_timed(input_tokens, admission.media_items(mm_features))

    def _ropecore_start(self, config: Any) -> None:
        settings = config.model_config
        placer = vars(self)["_ropecore_placer"] = self._ropecore_load(settings.hf_config)
        check_settings(placer.model, settings)
        if _modalities(settings) and hasattr(config, "parallel_config"):
            admission.require(config)

    @cached_property
    def _ropecore_placer(self) -> Placer:
        """For a model that was built without the keyword `vllm_config`."""
        return self._ropecore_load(cast(Any, self).config)

    @classmethod
    def _ropecore_load(cls, config: object) -> Placer:
        model = load(config, cls.ropecore_architecture)
        if not model.supports_mrope:
            raise ConfigError(
                f"{cls.__name__} has MRoPEMixin, but the plugin for {model.architecture} "
                "has no M-RoPE. Drop the mixin, or name another plugin in ropecore_architecture."
            )
        return Placer(model, "vLLM", cls.ropecore_truncate)


def _modalities(settings: Any) -> list[str]:
    limits = settings.multimodal_config
    kinds = ("image", "video", "audio") if getattr(settings, "is_multimodal_model", True) else ()
    return [kind for kind in kinds if not limits or limits.get_limit_per_prompt(kind)]


def check_settings(model: ropecore.Model, settings: Any) -> None:
    name, limits, modalities = model.architecture, settings.multimodal_config, _modalities(settings)
    if not settings.uses_mrope:
        if not modalities:
            return  # Text has the same position on every axis.
        raise ConfigError(
            f"vLLM finds no mrope_section in the config of {name}, so it would place images as "
            "text. Add the section with --hf-overrides, or serve text with --language-model-only."
        )
    if settings.mrope_num_dims != model.num_axes:
        raise ConfigError(
            f"{name} has {model.num_axes} position axes, but vLLM makes room for "
            f"{settings.mrope_num_dims}, going by the config's mrope_section. Correct that."
        )
    if limits and limits.is_multimodal_pruning_enabled():
        raise ConfigError(
            f"video_pruning_rate is {limits.video_pruning_rate}. When vLLM prunes a video, it "
            "overwrites the positions by its own rules. Turn off pruning, or unset ROPECORE_VLLM."
        )
    for modality in modalities:
        _check_config_for(modality, model)
    logger.info("%s takes its M-RoPE positions from ropecore.", name)


def _check_config_for(modality: str, model: ropecore.Model) -> None:
    """Refuse a config that lacks a key which the plugin reads only when it meets such an item."""
    try:
        model.span_positions([0], [ropecore.MediaItem(modality, 0, 1, {})])
    except ConfigError as error:
        raise ConfigError(
            f"{error} No {modality} could be served. Correct the config, as with "
            f"--hf-overrides, or set --limit-mm-per-prompt.{modality} to 0."
        ) from None
    except Exception:  # The item is made up, and has no sizes.
        return
