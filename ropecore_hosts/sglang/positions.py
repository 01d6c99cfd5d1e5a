"""Replaces each request's M-RoPE positions in SGLang's scheduler."""

from __future__ import annotations

from collections.abc import Iterator
from operator import length_hint
from typing import Any

import torch

from ropecore import ConfigError, MediaItem, PromptError
from ropecore_hosts.engines.positions import Placer, has_mrope, load
from ropecore_hosts.sglang import logger

_AXES = 3
_PLACEHOLDERS = {"image": "im_token_id", "video": "video_token_id", "audio": "audio_token_id"}


def start(scheduler: Any) -> None:
    """Refuses now whatever would make every prompt wrong."""
    settings, scheduler.ropecore_placer = scheduler.model_config, None
    if not settings.is_multimodal or not has_mrope(settings.hf_config):
        logger.info("ropecore has no M-RoPE positions to give this model.")
        return
    model = load(settings.hf_config)
    if (axes := _AXES if settings.model_is_mrope else 1) != model.num_axes:
        raise ConfigError(
            f"{model.architecture} has {model.num_axes} position axes, but SGLang makes room for "
            f"{axes}. If the config lacks mrope_section, add it with --json-model-override-args. "
            "Otherwise, unset ROPECORE_SGLANG."
        )
    scheduler.ropecore_placer = Placer(model, "SGLang")
    logger.info("%s takes its M-RoPE positions from ropecore.", model.architecture)


def place(scheduler: Any, req: Any) -> None:
    placer, media = scheduler.ropecore_placer, req.multimodal_inputs
    if placer is None or media is None:
        return
    tokens, items = _prompt(req.origin_input_ids, media)
    try:
        ids, delta = placer.place(tokens, items)
    except (PromptError, ConfigError) as error:
        if media.mrope_positions is not None and _lacks_only_timing(placer, tokens, items):
            logger.info("SGLang places this prompt, since only its processor saw the timing.")
        else:
            req.set_finish_with_abort(f"ropecore: {error}")
        return
    media.mrope_positions, media.mrope_position_delta = ids, ids.new_tensor([[delta]])
    media.mrope_position_delta_repeated_cache = media.mrope_position_delta_device_cache = None


def _lacks_only_timing(placer: Placer, tokens: list[int], items: list[MediaItem]) -> bool:
    try:
        placer.place_timed(tokens, items)
    except (PromptError, ConfigError):
        return False
    return True


def _prompt(padded: Any, media: Any) -> tuple[list[int], list[MediaItem]]:
    """By now, SGLang has replaced each item's placeholders with a hash of its content."""
    tokens = list(padded)
    items: list[MediaItem] = []
    for item in media.mm_items:
        modality, runs = item.modality.name.lower(), item.offsets or ()
        if (placeholder := getattr(media, _PLACEHOLDERS.get(modality, ""), None)) is not None:
            for first, last in runs:
                tokens[first : last + 1] = [placeholder] * len(tokens[first : last + 1])
        items += _unbundled(modality, runs, item.model_specific_data) if runs else ()
    return tokens, items


def _unbundled(modality: str, runs: Any, data: dict[str, Any]) -> Iterator[MediaItem]:
    """One item may hold several videos or clips, with other media between them."""
    grids = data.get(f"{modality}_grid_thw")
    count = 0 if grids is None else torch.as_tensor(grids).numel() // 3
    if len(runs) == 1 or (count != len(runs) and modality != "audio"):  # A run for each frame.
        yield MediaItem(modality, runs[0][0], runs[-1][1] + 1 - runs[0][0], data)
        return
    rows = {name: value for name, value in data.items() if length_hint(value) == len(runs)}
    for index, (first, last) in enumerate(runs):
        own = {name: value[index] for name, value in rows.items()}
        yield MediaItem(modality, first, last + 1 - first, data | own)
