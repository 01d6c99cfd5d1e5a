"""Packs examples into one row with the right positions, and warns of rows that lack them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DataCollatorWithFlattening, PreTrainedConfig

from ropecore.config.shape import text_config
from ropecore.errors import PromptError, show, warn
from ropecore.loading import load

PIXELS = ("pixel_values", "pixel_values_videos")

_TYPES = "mm_token_type_ids"
_IGNORED = -100
_PER_TOKEN = re.compile(r"input_ids|labels|attention_mask|\w*token_type_ids")
_REPLACED = ("attention_mask", "position_ids")
_MEDIA = (*PIXELS, "image_grid_thw", "video_grid_thw")
_PLACEHOLDERS = [f"{m}_token_{n}" for m in ("image", "video", "audio") for n in ("id", "index")]
# The layer types whose mask transformers cuts where the positions restart.
_MASKED = ("full_attention", "sliding_attention", "chunked_attention")
_BOUNDS = ("return_seq_idx", "return_flash_attn_kwargs")
_REMEDY = "For packed rows, use ropecore.integrations.transformers.PackingCollator."


class PackingCollator:
    """Joins examples into one row, whose logits equal those of the separate examples.

    `config` is the model's config, or anything else that `ropecore.load` takes. An example is what
    the model's processor gives for one document, with or without `labels`. `options` go to
    transformers' `DataCollatorWithFlattening`.
    """

    def __init__(self, config: Any, **options: Any) -> None:
        self._model = load(config)
        self._flatten = DataCollatorWithFlattening(**options)
        root, text = self._model._config, text_config(self._model._config)
        self._placeholders = [x for x in map(root.get, _PLACEHOLDERS) if isinstance(x, int)]
        kinds = text.strings("layer_types", default=None) or ()
        if isinstance(config, PreTrainedConfig):  # Some compute theirs, and do not store them.
            kinds = getattr(config.get_text_config(), "layer_types", None) or kinds
        self._chunk = text.get("attention_chunk_size")
        others = [kind for kind in kinds if kind not in _MASKED]
        if others and not all(map(options.get, _BOUNDS)):
            warn(
                f"This model's {show(others[0])} layers do not find a document's start from its "
                f"positions, so packed documents leak into each other. Pass "
                f"{'=True and '.join(_BOUNDS)}=True, and install any kernels that those layers "
                "need to use them."
            )

    def __call__(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        documents = [_document(i, each, self._placeholders) for i, each in enumerate(examples)]
        batch: dict[str, Any] = self._flatten(documents, return_tensors="pt")
        for name in dict.fromkeys(name for each in documents for name in each):
            if name not in ("input_ids", "labels"):
                batch[name] = _joined(name, documents)
        if len(documents) > 1:
            self._warn_of_wrong_masks(batch)
        if self._model.supports_mrope:
            placed = [self._positions(index, each) for index, each in enumerate(documents)]
            ids = torch.cat(placed, dim=-1)
            batch["position_ids"] = ids.float() if ids.is_floating_point() else ids
        # With a cache, transformers lets each document attend to those before it.
        return batch | {"use_cache": False}

    def _warn_of_wrong_masks(self, batch: dict[str, Any]) -> None:
        if self._chunk and batch["input_ids"].numel() > self._chunk:
            warn(
                f"This model attends in chunks of {self._chunk} tokens. In a longer row, "
                "transformers treats a token by its place in the row, and not in its document. "
                "Pack no more tokens than that."
            )
        has_types = any(x.any() for name, x in batch.items() if name.endswith("token_type_ids"))
        if has_types and not self._model.supports_mrope:
            warn(
                "These examples have token types. Where a model builds its attention mask from "
                "those, transformers can get it wrong in a packed row. Pad the examples instead."
            )

    def _positions(self, index: int, document: dict[str, Tensor]) -> Tensor:
        given: dict[str, Any] = {
            name: x[None] if _PER_TOKEN.fullmatch(name) else x for name, x in document.items()
        }
        try:
            return self._model.batch_positions(**given, text_row=True)[0]
        except PromptError as error:
            raise PromptError(f"Example {index}: {error}") from None


def _document(index: int, example: Mapping[str, Any], placeholders: list[int]) -> dict[str, Tensor]:
    """Tensors, with no batch dimension and no padding."""
    document = {}
    for name, value in example.items():
        try:
            if value is not None:
                document[name] = torch.atleast_1d(torch.as_tensor(value))
        except (TypeError, ValueError, RuntimeError):
            raise PromptError(
                f"Example {index}: {show(name)} holds {show(value)}, which is no array of numbers. "
                "Keep only what the processor gives, and labels."
            ) from None
    if (tokens := document.get("input_ids")) is None or tokens.numel() != tokens.shape[-1]:
        raise PromptError(f"Example {index} needs the input_ids of one document, [T] or [1, T].")
    rows = list(filter(_PER_TOKEN.fullmatch, document))
    for name in rows:
        if document[name].numel() != tokens.numel():
            raise PromptError(f"Example {index}: {name} and input_ids differ in length.")
    kept = document.get("attention_mask", torch.ones_like(tokens)).flatten() != 0
    document |= {name: document[name].flatten()[kept] for name in rows}
    if "labels" not in document:  # Nothing is learned from predicting a placeholder.
        ids = document["input_ids"].long()
        is_media = torch.isin(ids, ids.new_tensor(placeholders)) | (document.get(_TYPES, 0) != 0)
        document["labels"] = ids.masked_fill(is_media, _IGNORED)
    return {name: x for name, x in document.items() if name not in _REPLACED and x.numel()} | {
        name: document[name].long() for name in ("input_ids", "labels")
    }


def _joined(name: str, documents: list[dict[str, Tensor]]) -> Tensor:
    if _PER_TOKEN.fullmatch(name):
        return torch.cat([each.get(name, each["input_ids"] * 0) for each in documents])[None]
    parts = [each[name] for each in documents if name in each]
    if len({part.shape[1:] for part in parts}) > 1:
        raise PromptError(f"The examples' {name} differ in shape, so they cannot be joined.")
    return torch.cat(parts)


def has_media(given: Mapping[str, Any]) -> bool:
    encoded = given.get("mm_encoder_outputs")
    return bool(encoded) or any(given.get(name) is not None for name in _MEDIA)


def warn_of_wrong_positions(host: Any, given: Mapping[str, Any], axes: int, cached: bool) -> None:
    """Given a forward call's arguments, and whether it used a cache."""
    ids, positions = given.get("input_ids"), given.get("position_ids")
    if positions is None:
        takes_types = _TYPES in getattr(host.get_rope_index, "parameters", ())
        if has_media(given) and (ids is None or given.get(_TYPES) is None) and takes_types:
            warn(
                f"Images arrived without position_ids, and without input_ids and {_TYPES} to "
                "compute them from, so they got the positions of text. Pass all that the "
                "processor gives."
            )
        return
    if positions.shape[-1] < 2 or positions.is_meta or (media := _media(host, given)) is None:
        return
    positions = positions if positions.dim() == 3 else positions[None]
    media = media[:, -positions.shape[-1] :].to(positions.device)
    if not (inside := media[:, 1:] & media[:, :-1]).any():
        return
    counts_up = (positions[-axes:].diff() == 1).all(0)
    if (counts_up | ~inside).all():
        warn(
            "The position_ids of this batch count its images' tokens as if they were text, but "
            f"the model places them on {axes} axes. Leave position_ids out. {_REMEDY}"
        )
    elif problem := _leak(host, given, positions, axes, cached):
        warn(f"The documents of this packed row attend to each other, because {problem}. {_REMEDY}")


def _media(host: Any, given: Mapping[str, Any]) -> Tensor | None:
    """Which tokens stand for an image or a video."""
    if (types := given.get(_TYPES)) is not None:
        return (types == 1) | (types == 2)  # type: ignore[no-any-return]
    if (ids := given.get("input_ids")) is None:
        return None
    tokens = [getattr(host.config, f"{kind}_token_id", None) for kind in ("image", "video")]
    return torch.isin(ids, ids.new_tensor([token for token in tokens if token is not None]))


def _leak(host: Any, given: Mapping[str, Any], positions: Tensor, axes: int, cached: bool) -> str:
    """Why transformers will not keep a packed row's documents apart, if so."""
    mask = given.get("attention_mask")
    if mask is not None and not (isinstance(mask, Tensor) and mask.dim() == 2):
        return ""  # The caller has built the mask.
    restarts = (positions[..., 1:-1] == 0).all(0) & (positions[..., 2:] != 0).any(0)
    if mask is not None:
        kept = mask[:, -positions.shape[-1] :].to(positions.device) != 0
        restarts = restarts & kept[:, 1:-1] & kept[:, :-2]
    is_flash = "flash" in str(host.config.get_text_config()._attn_implementation)
    if not restarts.any() or (is_flash and given.get("cu_seq_lens_q") is not None):
        return ""
    if len(positions) == axes:
        return "its position_ids lack the text row, which goes before the axes"
    if is_flash:
        return ""
    return "it has an attention_mask" if mask is not None else "use_cache is on" if cached else ""
