"""Checks each prompt as vLLM's engine admits it, where an error fails that request alone."""

from __future__ import annotations

from collections.abc import Iterable
from functools import wraps
from typing import Any

from ropecore import ConfigError, MediaItem, PromptError
from ropecore_hosts.engines import is_set


def install() -> None:
    from vllm.exceptions import VLLMValidationError
    from vllm.model_executor.model_loader import get_model_architecture
    from vllm.v1.engine.core import EngineCore
    from vllm.v1.engine.llm_engine import LLMEngine

    preprocess, add_request = EngineCore.preprocess_add_request, LLMEngine.add_request

    @wraps(preprocess)
    def checked(core: Any, request: Any) -> Any:
        result = preprocess(core, request)  # This fills in the items that vLLM had cached.
        settings = core.vllm_config.model_config
        if not (request.mm_features and settings.uses_mrope) or _hides_items(settings):
            return result
        if "ropecore_placer" not in vars(core):
            load = getattr(get_model_architecture(settings)[0], "_ropecore_load", None)
            core.ropecore_placer = load and load(settings.hf_config)
        if core.ropecore_placer and (tokens := request.prompt_token_ids) is not None:
            try:
                core.ropecore_placer.place_timed(tokens, media_items(request.mm_features))
            except (PromptError, ConfigError) as error:
                refusal = VLLMValidationError(f"ropecore: {error}")
                refusal.refused_id = request.request_id
                raise refusal from None
        return result

    @wraps(add_request)
    def add_or_forget(engine: Any, *args: Any, **kwargs: Any) -> Any:
        """With its core in the same process, vLLM would wait for a refused request for ever."""
        try:
            return add_request(engine, *args, **kwargs)
        except VLLMValidationError as error:
            if hasattr(error, "refused_id"):
                engine.abort_request([error.refused_id], internal=True)
            raise

    if not hasattr(preprocess, "is_ropecore"):
        vars(checked)["is_ropecore"] = True
        EngineCore.preprocess_add_request, LLMEngine.add_request = checked, add_or_forget


def require(config: Any) -> None:
    """For a class with no positions of its own: one unchecked prompt could stop the engine."""
    problem = "ropecore could not check prompts before they reach the worker."
    if _hides_items(config.model_config):
        raise ConfigError(f"{problem} Set --mm-processor-cache-type to lru.")
    if config.parallel_config.distributed_executor_backend in ("uni", "external_launcher"):
        install()  # The engine is in this process.
    elif not is_set("ROPECORE_VLLM"):
        raise ConfigError(f"{problem} Set ROPECORE_VLLM=1.")


def _hides_items(settings: Any) -> bool:
    """With a cache in shared memory, only the workers see an item's sizes."""
    return getattr(settings.multimodal_config, "mm_processor_cache_type", None) == "shm"


def media_items(features: Iterable[Any]) -> list[MediaItem]:
    """`is_embed` is not needed: within a span, the token ids tell media from markers."""
    return [
        MediaItem(
            feature.modality,
            feature.mm_position.offset,
            feature.mm_position.length,
            {name: field.data for name, field in (feature.data or {}).items()},
        )
        for feature in features
        if feature.modality != "prompt_embeds"  # That is text, given as embeddings.
    ]
