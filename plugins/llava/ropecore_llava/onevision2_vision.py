"""LLaVA-OneVision 2's tower, at the processor's `patch_positions`: (frame, row, column).

The axes share the angles 4:6:6. Pairs are adjacent, but the channels take the angles in the order
of half pairs, so the two channels of a pair have different frequencies.
"""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RotarySpec,
    VisionTower,
    axial_spec,
    hookimpl,
)


class Tower(VisionTower):
    def section(self, config: Config) -> Config:
        tower = super().section(config)
        for key in ("hidden_size", "num_attention_heads", "num_hidden_layers"):
            tower.integer(key)  # Its default is in the checkpoint's own code.
        return tower

    def spec(self, tower: Config) -> RotarySpec:
        size = self.head_size(tower, multiple=32)
        dims = [size // 16 * share for share in (4, 6, 6)]
        spec = axial_spec(size, dims, self.theta(tower), pairing="adjacent")
        frequencies, axes = [*spec.inv_freq] * 2, [*spec.axes] * 2
        return spec.replace(
            inv_freq=frequencies[::2], second_inv_freq=frequencies[1::2], axes=axes[::2]
        )

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        positions = inputs.array("patch_positions")
        inputs.ignore("grid_thw")  # A video's patches need not fill a grid.
        if positions.ndim != 2 or positions.shape[1] != 3:
            shape = list(positions.shape)
            raise PromptError(f"patch_positions has the shape {shape}; it must be [patches, 3].")
        builder = AxialBuilder(inputs, axes=3)
        builder.place("image", positions.T)
        return builder.build()


tower = Tower(hidden_size=1024, heads=16, layers=24, attention=Attention())

NAMES = Names(
    tower, "llava_onevision2.vision LlavaOnevision2ForConditionalGeneration.vision", verified="run"
)
