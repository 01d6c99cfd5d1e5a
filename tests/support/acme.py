"""Three made-up models: each as its own code has it, and as a plugin that can be made wrong."""

import dataclasses

import numpy as np
import torch

import ropecore
from ropecore import (
    Attention,
    AttentionSpec,
    AxialBuilder,
    GridModel,
    LayerPattern,
    QueryScale,
    RopeLayout,
    TextModel,
)
from ropecore.testing import Axial, Reference, Rotation, grid_inputs, grid_prompts, measured

SIZES = {"head_dim": 16, "num_hidden_layers": 5, "max_position_embeddings": 256}
TEXT_EXAMPLE = SIZES | {"rope_theta": 700.0, "nope_every": 2, "scale_length": 50}
GRID_EXAMPLE = SIZES | {
    "image_token_id": 900,
    "video_token_id": 901,
    "vision_config": {"spatial_merge_size": 3},
    "rope_parameters": {"rope_theta": 700.0, "mrope_section": [4, 3, 1]},
}
AXIAL_EXAMPLE = {"dims": [4, 8, 12], "theta": 50.0, "depth": 3}


def ladder(base, width):
    return base ** -(np.arange(0, width, 2) / width)


def plain_step(size):
    return AttentionSpec(head_dim=size, softmax_scale=size**-0.5)


def text_reference(config):
    """Adjacent pairs, dynamic NTK if asked, and layers that scale queries in place of rotating."""
    size, longest = config.get("head_dim", 32), config.get("max_position_embeddings", 1024)
    factor = {None: 0, "dynamic": 2}[config.get("rope_scaling", {}).get("rope_type")]
    period, length = config.get("nope_every", 4), config.get("scale_length", 100)
    types = config.get("layer_types") or [
        "full_attention" if i % period == period - 1 else "rope"
        for i in range(config.get("num_hidden_layers", 8))
    ]

    def rotate(q, positions):
        alpha = max(factor * ((positions.max().item() + 1) / longest - 1) + 1, 1)
        base = config.get("rope_theta", 500.0) * alpha ** (size / (size - 2))
        angles = positions[:, None, None] * torch.tensor(ladder(base, size), dtype=torch.float32)
        turned = torch.view_as_complex(q.unflatten(-1, (-1, 2))) * torch.exp(1j * angles)
        return torch.view_as_real(turned).flatten(-2)

    def query_scale(layer, positions):
        steps = np.array(positions) // length
        return None if types[layer] == "rope" else 1 + 0.1 * np.log1p(steps)

    layer = measured(rotate, size)
    layers = [layer if name == "rope" else None for name in types]
    return Reference(
        layers, attention=plain_step(size), context_length=longest, query_scale=query_scale
    )


def _with_query_scale(text, layout):
    scale = QueryScale("steps", text.integer("scale_length", default=100), 0.1)
    return dataclasses.replace(layout, query_scales={"full_attention": scale})


TEXT = TextModel(
    head_dim=32,
    layers=8,
    max_position=1024,
    base=500.0,
    pairing="adjacent",
    layer_types={"rope": True, "full_attention": False},
    pattern=LayerPattern(usual="rope", period=4, period_key="nope_every"),
    attention=Attention(),
    finish=_with_query_scale,
)


def grid_reference(config):
    rope, size = config.get("rope_parameters", {}), config.get("head_dim", 32)
    inv_freq = ladder(rope.get("rope_theta", 500.0), size) / rope.get("factor", 1)
    axes = np.repeat([0, 1, 2], rope.get("mrope_section", [4, 6, 6]))
    merge = config["vision_config"].get("spatial_merge_size", 2)
    ids = {"image": config.get("image_token_id", 7), "video": config.get("video_token_id", 8)}

    def positions(input_ids, mm_token_type_ids, image_grid_thw=(), video_grid_thw=()):
        grids, columns, cursor = [None, iter(image_grid_thw), iter(video_grid_thw)], [], 0
        while len(columns) < len(input_ids):
            kind = mm_token_type_ids[len(columns)]
            t, h, w = next(grids[kind]) if kind else (1, merge, merge)
            columns += [np.add(at, cursor) for at in np.ndindex(t, h // merge, w // merge)]
            cursor += max(t, h // merge, w // merge)
        return np.array(columns).T, cursor - len(input_ids)

    return Reference(
        [Rotation(size, inv_freq, axes=axes)] * config.get("num_hidden_layers", 8),
        context_length=config.get("max_position_embeddings", 1024),
        attention=plain_step(size),
        inputs=grid_prompts(merge=merge, **ids),
        positions=positions,
    )


GRID = GridModel(
    text=TextModel(
        head_dim=32,
        layers=8,
        max_position=1024,
        base=500.0,
        axes=ropecore.chunked_axes,
        sections=[4, 6, 6],
        attention=Attention(),
    ),
    image_token_id=7,
    video_token_id=8,
)


def axial_reference(config):
    """Text first and unrotated, then grids that count from 1. Columns come before rows."""
    dims = config.get("dims", [8, 12, 12])
    ladders = [torch.tensor(ladder(config.get("theta", 1e4), dim)).float() for dim in dims]

    def rotate(q, grid_thw, text_length):
        cells = [(t, w + 1, h + 1) for grid in grid_thw for t, h, w in np.ndindex(*grid)]
        ids = torch.tensor([(0, 0, 0)] * text_length + cells)
        angles = torch.cat([ids[:, None, i, None] * f for i, f in enumerate(ladders)], dim=-1)
        first, second = q.chunk(2, dim=-1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)

    layers = [Axial(rotate, sum(dims))] * config.get("depth", 6)
    return Reference(
        layers, attention=plain_step(sum(dims)), inputs=grid_inputs(text_length=[3, 5])
    )


@dataclasses.dataclass(frozen=True)
class AxialPlugin:
    dims: tuple = (8, 12, 12)
    theta: float = 1e4
    pairing: str = "half"
    text_last: bool = False
    coordinates: object = lambda t, h, w: (t, w + 1, h + 1)
    change: object = lambda spec: spec

    @ropecore.hookimpl
    def rope_config(self, config):
        dims = config.integers("dims", default=self.dims)
        theta = config.number("theta", default=self.theta)
        spec = ropecore.axial_spec(sum(dims), dims, theta, pairing=self.pairing)
        layout = RopeLayout.uniform(self.change(spec), config.integer("depth", default=6))
        return ropecore.with_attention(config, layout, Attention())

    @ropecore.hookimpl
    def axial_input_positions(self, inputs):
        builder, text = AxialBuilder(inputs, 3), inputs.integer("text_length")
        builder.run("text", text * (not self.text_last))
        for grid in inputs.grids():
            builder.grid(grid, self.coordinates(*grid.indices()))
        builder.run("text", text * self.text_last)
        return builder.build()


# Each one's plugin, and the arguments of `record` after the name.
MODELS = {
    "AcmeText": (TEXT, TEXT_EXAMPLE, text_reference, ["dynamic"]),
    "AcmeGrid": (GRID, GRID_EXAMPLE, grid_reference, ["linear"]),
    "acme.vision": (AxialPlugin(), AXIAL_EXAMPLE, axial_reference, []),
}


def recorded(name, **options):
    _, example, reference, scalings = MODELS[name]
    options = {"oracle": "Acme's own code", "scalings": scalings} | options
    return ropecore.testing.record(name, example, reference, **options)
