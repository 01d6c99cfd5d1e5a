"""Step 3.7's tower: one image or crop, row by row, at (column, row).

The checkpoint pairs adjacent channels. transformers permutes them into halves while it loads.
"""

from ropecore import Attention, AxialInputs, Config, Names, Positions, VisionTower, hookimpl


class StepTower(VisionTower):
    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        inputs.image()
        return super().axial_input_positions(config, inputs)


tower = StepTower(
    hidden_size=1536,
    heads=16,
    layers=47,
    pairing="adjacent",
    columns_first=True,
    spellings={
        "hidden_size": ["width", "hidden_size"],
        "num_attention_heads": ["heads", "num_attention_heads"],
        "num_hidden_layers": ["layers", "num_hidden_layers"],
    },
    attention=Attention(),
)

NAMES = Names(
    tower,
    "step3p7.vision Step3p7ForConditionalGeneration.vision Step3p7Model.vision",
    "step3p5_vision",
    verified="run",
)
