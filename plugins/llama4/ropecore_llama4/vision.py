"""Llama 4's tower: one square tile at (column, row) from 1, and then the class token, at 0."""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    VisionTower,
    hookimpl,
)


class Llama4Tower(VisionTower):
    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        tower = self.section(config)
        side = tower.integer("image_size", default=448) // tower.integer("patch_size", default=14)
        grid = inputs.image()
        if grid != (1, side, side):
            raise PromptError(
                f"grid_thw is {list(grid)}, but image_size and patch_size fix each tile at "
                f"{side} x {side} patches."
            )
        builder = AxialBuilder(inputs, axes=2)
        _, rows, columns = grid.indices()
        builder.grid(grid, (columns + 1, rows + 1))
        builder.run("class", 1)
        return builder.build()


tower = Llama4Tower(hidden_size=768, heads=16, layers=34, pairing="adjacent", attention=Attention())

NAMES = Names(
    tower, "llama4.vision Llama4ForConditionalGeneration.vision llama4_vision_model", verified="run"
)
