"""Small inputs for a trial run, from the names that diffusers' models have in common."""

import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

# No two sizes are equal, so a tensor's length tells whose tokens it has.
_GRIDS = {"tokens": (1, 3, 4), "video": (2, 3, 4), "image": (1, 3, 4)}
# Some models take all but the last 512 tokens of their text to be an image's.
_TEXT_LENGTHS = (5, 517)
_TEXT_WIDTHS = ("joint_attention_dim", "text_dim", "text_embed_dim", "caption_channels")
_PACKED = {"img_ids", "img_shapes", "position_ids"}


def patch_size(config: Mapping[str, Any]) -> tuple[int, int, int]:
    """The latent frames, rows and columns that make one token."""
    size = config.get("patch_size") or 1
    *frames, rows, columns = size if isinstance(size, list | tuple) else (size, size)
    return (frames[0] if frames else config.get("patch_size_t") or 1), rows, columns


def guesses(model: Any, axes: int) -> Iterator[dict[str, Any]]:
    """Keyword arguments that `model` may accept, the likeliest first."""
    names = inspect.signature(type(model).forward).parameters.keys()
    for text in _TEXT_LENGTHS:
        for layout in ["tokens"] if _PACKED & names else ["video", "image"]:
            known = _inputs(model, axes, layout, text)
            yield {name: value for name, value in known.items() if name in names}


def _inputs(model: Any, axes: int, layout: str, text: int) -> dict[str, Any]:
    config, grid = model.config, _GRIDS[layout]
    # Weights on the meta device are offloaded, and hooks take the inputs to where they run.
    device = torch.device("cpu") if model.device.type == "meta" else model.device
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> Tensor:
        values = torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu")
        return values.to(device, model.dtype)

    channels, tokens = config.get("in_channels") or 1, math.prod(grid)
    sizes = [size * by for size, by in zip(grid, patch_size(config), strict=True)]
    shapes = {
        "tokens": (tokens, channels),
        "video": (channels, *sizes),
        "image": (channels, *sizes[1:]),
    }
    width = next((config[key] for key in _TEXT_WIDTHS if isinstance(config.get(key), int)), 1)
    ids = (random(text + tokens, axes) * 32).round()
    mask = torch.ones(1, text, dtype=torch.bool, device=device)
    return {
        "hidden_states": random(1, *shapes[layout]),
        "encoder_hidden_states": random(1, text, width),
        "encoder_attention_mask": mask,
        "encoder_hidden_states_mask": mask,
        "pooled_projections": random(1, config.get("pooled_projection_dim") or 1),
        "timestep": random(1),
        "guidance": random(1) if config.get("guidance_embeds") else None,
        "additional_t_cond": (~mask[:, 0]).long() if config.get("use_additional_t_cond") else None,
        "txt_ids": ids[:text],
        "img_ids": ids[text:],
        "position_ids": ids,
        "img_shapes": [[grid]],
    }
