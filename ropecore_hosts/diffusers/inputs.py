"""Small inputs for a trial run, guessed from the conventions of diffusers' signatures."""

import inspect
import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import torch
from torch import Tensor

# No two sizes are equal, so a tensor's length tells whose tokens it has.
_GRIDS = {"tokens": (1, 3, 4), "video": (2, 3, 4), "image": (1, 3, 4)}
# A model may count on a prompt as long as its pipeline's.
_TEXT_LENGTHS = (5, 517)
_TEXT_WIDTH = re.compile(r"(joint|text|caption)_\w*(dim|channels)")


def patch_size(config: Mapping[str, Any]) -> tuple[int, int, int]:
    """The latent frames, rows and columns that make one token."""
    size = config.get("patch_size") or 1
    *frames, rows, columns = size if isinstance(size, list | tuple) else (size, size)
    return (frames[0] if frames else config.get("patch_size_t") or 1), rows, columns


def guesses(model: Any, axes: int) -> Iterator[dict[str, Any]]:
    """Keyword arguments that `model` may accept, the likeliest first."""
    names = inspect.signature(type(model).forward).parameters
    is_flat = any(name.endswith(("_ids", "_shapes")) for name in names)
    layouts = ["tokens"] if is_flat else ["video", "image"]
    widths = [x for key, x in model.config.items() if _TEXT_WIDTH.fullmatch(key) and type(x) is int]
    for text, layout, width in product(_TEXT_LENGTHS, layouts, dict.fromkeys(widths or [1])):
        known = _inputs(model, axes, layout, text, width)
        inputs = {name: value for name, value in known.items() if name in names}
        yield inputs
        # A config may ask for one more condition: a number, such as a guidance, or more latents.
        latents = known["hidden_states"]
        for name, value in product(names, (latents.new_zeros(1, dtype=torch.long), latents)):
            kind = names[name].annotation
            may_be_tensor = kind is inspect.Parameter.empty or "Tensor" in str(kind)
            if may_be_tensor and name not in (*inputs, "self"):
                yield inputs | {name: value}


def _inputs(model: Any, axes: int, layout: str, text: int, width: int) -> dict[str, Any]:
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
    ids = (random(text + tokens, axes) * 32).round()
    mask = torch.ones(1, text, dtype=torch.bool, device=device)
    return {
        "hidden_states": random(1, *shapes[layout]),
        "encoder_hidden_states": random(1, text, width),
        "encoder_attention_mask": mask,
        "encoder_hidden_states_mask": mask,
        "pooled_projections": random(1, config.get("pooled_projection_dim") or 1),
        "timestep": random(1),
        "txt_ids": ids[:text],
        "img_ids": ids[text:],
        "position_ids": ids,
        "img_shapes": [[grid]],
    }
