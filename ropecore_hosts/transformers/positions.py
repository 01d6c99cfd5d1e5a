"""Takes a model's M-RoPE positions from its plugin, and refuses those that cannot be right."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ropecore import ConfigError, Model, PromptError
from ropecore_hosts.patching.stored import Stored
from ropecore_hosts.transformers.diversions import Kwargs

METHOD = "get_rope_index"
TYPES = "mm_token_type_ids"
PIXELS = ("pixel_values", "pixel_values_videos")
GRIDS = ("image_grid_thw", "video_grid_thw")

_PACK = "For packed rows, use ropecore.integrations.transformers.PackingCollator."

_ROWS, _COLUMNS = 2, 3
# An image may have more tokens than its grid, such as one to end each row. Its plugin knows.
_IMAGE_LENGTHS = range(_ROWS * _COLUMNS, 3 * _ROWS * _COLUMNS)


class RopeIndex(Stored):
    """Replaces `get_rope_index`. It takes the same arguments, named in `parameters`."""

    def __init__(self, model: Model, parameters: tuple[str, ...], is_floating: bool) -> None:
        self.model = model
        self.parameters = parameters
        self.is_floating = is_floating

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        given = dict(zip(self.parameters[: len(args)], args, strict=True))
        given |= {name: kwargs[name] for name in self.parameters if name in kwargs}
        if (mask := given.get("attention_mask")) is not None:
            if (mask != 0).any() and (mask[mask != 0] != mask.max()).any():
                raise PromptError(f"transformers reads no documents from attention_mask. {_PACK}")
            given["attention_mask"] = mask != 0
        ids, deltas = self.model.batch_positions(**given)
        if self.is_floating or ids.is_floating_point():
            ids, deltas = ids.float(), deltas.float()
        device = given["input_ids"].device
        return ids.to(device), deltas.to(device)


def rope_indexes(root: Any, decoder: nn.Module, model: Model) -> dict[nn.Module, RopeIndex]:
    """The checked replacement for each module that computes positions for `decoder`."""
    hosts = [
        module
        for module in root.modules()
        if hasattr(type(module), METHOD) and any(part is decoder for part in module.modules())
    ]
    if hosts and not model.supports_mrope:
        raise ConfigError(f"it uses M-RoPE, but the plugin for {model.architecture} does not.")
    if not hosts and model.supports_mrope and root.config is not decoder.config:
        raise ConfigError(f"it has no {METHOD}, so its positions cannot be replaced.")
    return {host: _checked(host, model) for host in hosts}


def has_any(given: Kwargs, names: tuple[str, ...]) -> bool:
    """Whether a call has one of these inputs, or the features that were made from them."""
    return bool(given.get("mm_encoder_outputs")) or any(given.get(n) is not None for n in names)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def refuse_wrong(host: Any, given: Kwargs, axes: int, has_cache: bool) -> None:
    """Given the arguments of a forward call that brings its own positions."""
    positions = given["position_ids"]
    if positions.shape[-1] < 2 or positions.is_meta:
        return
    positions = positions if positions.dim() == 3 else positions[None]
    has_images, media = has_any(given, PIXELS + GRIDS), _media(host, given, positions)
    if media is None:
        is_flat = has_images and bool((positions[-axes:] == positions[-1]).all())
    else:
        inside = media[:, 1:] & media[:, :-1]
        steps = positions[-axes:].diff()
        flat = inside & (steps == steps[0]).all(0)
        # Two images of one token each may lie side by side.
        is_flat = bool((inside.any() & (flat == inside).all()) | (flat[:, 1:] & flat[:, :-1]).any())
    restarts = _restarts(given.get("attention_mask"), positions)
    # With no images, placeholders are text that the model wrote, unless a collator dropped them.
    if is_flat and (has_images or restarts):
        raise PromptError(
            "The position_ids of this batch count its images' tokens as if they were text, but "
            f"the model places them on {axes} axes. Leave position_ids out, and pass input_ids "
            f"with all the pixels and grids that the processor gives. {_PACK}"
        )
    if restarts and (problem := _leak(host, given, len(positions) > axes, has_cache)):
        raise PromptError(
            f"The documents of this packed row would attend to each other: {problem}. {_PACK}"
        )


def _media(host: Any, given: Kwargs, positions: Tensor) -> Tensor | None:
    """Which tokens stand for an image or a video. Drafted tokens have ids, but no types."""
    if (ids := given.get("input_ids")) is not None:
        tokens = [getattr(host.config, f"{kind}_token_id", None) for kind in ("image", "video")]
        media = torch.isin(ids, ids.new_tensor([token for token in tokens if token is not None]))
    elif (types := given.get(TYPES)) is not None:
        media = (types == 1) | (types == 2)
    else:
        return None
    return media.to(positions.device) if media.shape[-1] == positions.shape[-1] else None


def _restarts(mask: Any, positions: Tensor) -> bool:
    """Whether a document starts inside a row, and the caller has built no mask for that."""
    if mask is not None and not (isinstance(mask, Tensor) and mask.dim() == 2):
        return False
    restarts = (positions[..., 1:-1] == 0).all(0) & (positions[..., 2:] != 0).any(0)
    if mask is not None:
        kept = mask[:, -positions.shape[-1] :].to(positions.device) != 0
        restarts = restarts & kept[:, 1:-1] & kept[:, :-2]
    return bool(restarts.any())


def _leak(host: Any, given: Kwargs, has_text_row: bool, has_cache: bool) -> str:
    """Why transformers will not keep a packed row's documents apart, if so."""
    config = host.config.get_text_config()
    is_flash = "flash" in str(config._attn_implementation)
    if is_flash and (has_text_row or given.get("cu_seq_lens_q") is not None):
        return ""
    if not has_text_row:
        return "its position_ids lack the text row, which goes before the axes"
    if given.get("attention_mask") is not None:
        return "it has an attention_mask"
    if (use_cache := given.get("use_cache")) is None:
        use_cache = getattr(config, "use_cache", False)
    if host.training and any(vars(m).get("gradient_checkpointing") for m in host.modules()):
        use_cache = False
    return "use_cache is on" if has_cache or use_cache else ""


def _checked(host: Any, model: Model) -> RopeIndex:
    stock = getattr(host, METHOD)
    parameters = _parameters(stock)
    for probe in _probes(host.config):
        probe = {name: value for name, value in probe.items() if name in parameters}
        try:
            ids, deltas = RopeIndex(model, parameters, is_floating=False)(**probe)
        except (PromptError, TypeError):
            continue
        their_ids, their_deltas = stock(**probe)
        kept = probe["attention_mask"].bool()
        if (
            ids.shape != their_ids.shape
            or not (ids == their_ids)[:, kept].all()
            or deltas.tolist() != their_deltas.tolist()
        ):
            raise ConfigError(
                f"for a trial image, its {METHOD} gives {their_ids[:, 0].tolist()} with the deltas "
                f"{their_deltas.tolist()}, but the plugin for {model.architecture} gives "
                f"{ids[:, 0].tolist()} with {deltas.tolist()}."
            )
        return RopeIndex(model, parameters, their_ids.is_floating_point())
    raise ConfigError(
        f"its images are not plain grids, so its {METHOD} cannot be checked. Pass position_ids "
        "from ropecore.load(model.config).batch_positions(...) instead."
    )


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    listed = inspect.signature(function).parameters.values()
    return tuple(each.name for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD)


def _probes(config: Any) -> Iterator[dict[str, Tensor]]:
    """Padded batches with an image. Video is left out: transformers' releases disagree on it."""
    image = getattr(config, "image_token_id", None)
    if image is None:
        return
    merge = getattr(getattr(config, "vision_config", None), "spatial_merge_size", 1)
    special = [value for name, value in config.to_dict().items() if "_token_" in name]
    text = next(token for token in range(len(special) + 2) if token not in (image, *special))
    start, end = (getattr(config, f"vision_{n}_token_id", None) or text for n in ("start", "end"))
    for length in _IMAGE_LENGTHS:
        row = [text, start, *[image] * length, end, text]
        input_ids = torch.tensor([row, [text] * len(row)], device="cpu")
        mask = torch.ones_like(input_ids)
        mask[1, :2] = 0
        yield {
            "input_ids": input_ids,
            "attention_mask": mask,
            "mm_token_type_ids": (input_ids == image).long(),
            "image_grid_thw": torch.tensor([[1, _ROWS * merge, _COLUMNS * merge]], device="cpu"),
        }
