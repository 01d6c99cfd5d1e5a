"""DINOv3 and Sapiens 2: class and register tokens at 0, then the patches' centers.

The centers span -1 to 1 on each side, times 2 pi. Training shifts and rescales them at random,
which is left to the caller: the ids are floating, and the other tokens must stay at 0.
"""

import math
from dataclasses import dataclass, replace

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    VisionTower,
    hookimpl,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dino(VisionTower):
    registers: int
    """The default of `num_register_tokens`."""

    def theta(self, tower: Config) -> float:
        return tower.number("rope_theta", default=self.base)  # It reads no rope block.

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        return centered_patches(config, inputs, self.registers)


def centered_patches(
    config: Config, inputs: AxialInputs, registers: int, queries: int = 0
) -> Positions:
    """`registers` is the model's default."""
    grid = inputs.image()
    builder = AxialBuilder(inputs, axes=2)
    builder.run("query", queries)
    builder.run("class", 1)
    builder.run("register", config.integer("num_register_tokens", default=registers, minimum=0))
    sides = zip(grid.indices()[1:], grid[1:], strict=True)
    builder.grid(grid, [math.tau * ((2 * index + 1) / size - 1) for index, size in sides])
    return builder.build()


dinov3 = Dino(
    hidden_size=384, heads=6, layers=12, base=100, registers=0, path=(), attention=Attention()
)
sapiens2 = replace(
    dinov3,
    hidden_size=1024,
    heads=16,
    layers=24,
    registers=8,
    attention=Attention(norm="rms", switch=("use_qk_norm", True)),
)

NAMES = [
    Names(dinov3, "dinov3_vit DINOv3ViTModel DINOv3ViTBackbone", verified="run"),
    Names(
        sapiens2,
        "sapiens2 Sapiens2Model Sapiens2Backbone Sapiens2ForSemanticSegmentation",
        "Sapiens2ForPoseEstimation Sapiens2ForNormalEstimation Sapiens2ForPointmapEstimation",
        "Sapiens2ForImageMatting",
        verified="run",
    ),
]
