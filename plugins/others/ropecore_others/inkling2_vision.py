"""Inkling 2's tower: a class token at 0 before each image, then (column, row) from 1.

The processor's `image_grid_thw` counts merged tokens. Multiply its rows and columns by
`spatial_merge_size` to get `grid_thw`.
"""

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


class InklingTower(VisionTower):
    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        merge, _ = self.order(self.section(config))
        builder = AxialBuilder(inputs, axes=2)
        for grid in inputs.grids():
            _, rows, columns = grid.indices()
            builder.run("class", 1)
            builder.grid(grid, (columns + 1, rows + 1), merge=merge)
        return builder.build()


tower = InklingTower(
    hidden_size=1024,
    heads=16,
    layers=23,
    merge=2,
    pairing="adjacent",
    spellings={"spatial_merge_size": ["adapter_merge_size", "spatial_merge_size"]},
    attention=Attention(),
)

NAMES = Names(
    tower,
    "inkling2.vision Inkling2ForConditionalGeneration.vision Inkling2Model.vision",
    "inkling2_vision",
    verified="run",
)
