"""Takes a model's M-RoPE positions from its plugin."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ropecore.errors import ConfigError, PromptError
from ropecore.model import Model
from ropecore_hosts.transformers.stored import Stored

METHOD = "get_rope_index"

_ROWS, _COLUMNS = 2, 3
# An image is its grid alone, or has a token that ends each row, and perhaps two around it all.
_IMAGE_LENGTHS = (_ROWS * _COLUMNS, _ROWS * (_COLUMNS + 1), _ROWS * (_COLUMNS + 1) + 2)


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
            given["attention_mask"] = mask != 0  # transformers reads no document numbers from it.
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
