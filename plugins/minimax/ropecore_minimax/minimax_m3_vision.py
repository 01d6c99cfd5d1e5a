"""MiniMax M3's tower: (frame, row, column) in merge blocks.

Each axis has a third of the head, rounded down to whole pairs. The last channels do not rotate.
"""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RotarySpec,
    VisionTower,
    axial_spec,
    hookimpl,
)


class MiniMaxTower(VisionTower):
    def spec(self, tower: Config) -> RotarySpec:
        size = self.head_size(tower)
        return axial_spec(size, [size // 6 * 2] * 3, self.theta(tower), pairing="half")

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        merge, _ = self.order(self.section(config))
        builder = AxialBuilder(inputs, axes=3)
        for grid in inputs.grids():
            builder.grid(grid, grid.indices(), merge=merge)
        return builder.build()


tower = MiniMaxTower(hidden_size=1280, heads=16, layers=32, merge=2, attention=Attention())

NAMES = Names(
    tower,
    "minimax_m3_vl.vision MiniMaxM3SparseForConditionalGeneration.vision",
    "MiniMaxM3VLModel.vision minimax_m3_vl_vision",
    verified="run",
)
