"""Gemma 4's tower: one image or frame at (column, row), as the processor's position ids are.

Each axis has half of the head, with half pairs inside it. `padded_length` adds the processor's
padding, which rotates too, at -1.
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
    hookimpl,
)


class Gemma4Tower(VisionTower):
    def section(self, config: Config) -> Config:
        tower = super().section(config)
        if tower is not config and config.get("vision_config") is None:
            raise config.error("vision_config", "is missing, so this model has no vision tower.")
        return tower

    def spec(self, tower: Config) -> RotarySpec:
        return super().spec(tower).replace(blocks=2)

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        builder = AxialBuilder(inputs, axes=2)
        grid = inputs.image()
        _, rows, columns = grid.indices()
        builder.grid(grid, (columns, rows))
        builder.pad_to(inputs.integer("padded_length", None), at=-1)
        return builder.build()


tower = Gemma4Tower(
    hidden_size=768,
    heads=12,
    layers=16,
    head_dim=64,
    base=100,
    model_types=("gemma4_vision",),
    attention=Attention(norm="rms", v_norm=True, scale=1.0),
)

NAMES = Names(
    tower,
    "gemma4.vision Gemma4ForConditionalGeneration.vision Gemma4Model.vision",
    "diffusion_gemma.vision DiffusionGemmaForBlockDiffusion.vision",
    "DiffusionGemmaModel.vision embedding_gemma2.vision EmbeddingGemma2Model.vision",
    "gemma4_vision",
    verified="run",
)
