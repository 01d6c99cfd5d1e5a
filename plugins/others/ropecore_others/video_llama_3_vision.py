"""VideoLLaMA 3's tower: merge blocks, whose side the input `merge_sizes` gives for each grid."""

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


class VideoLlama3Tower(VisionTower):
    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        builder = AxialBuilder(inputs, axes=2)
        grids = inputs.grids()
        merges = inputs.integers("merge_sizes", count=len(grids), minimum=1)
        for grid, merge in zip(grids, merges, strict=True):
            builder.grid(grid, grid.indices()[1:], merge=merge)
        return builder.build()


tower = VideoLlama3Tower(hidden_size=768, heads=12, layers=12, attention=Attention())

NAMES = Names(
    tower,
    "video_llama_3.vision VideoLlama3ForConditionalGeneration.vision",
    "VideoLlama3Model.vision video_llama_3_vision",
    verified="run",
)
