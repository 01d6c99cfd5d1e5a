"""EfficientLoFTR's self-attention: (row, column) from 1, on the grid of aggregated features.

It rotates before it splits the heads, so `head_dim` is the whole row. Pairs alternate row and
column, and share each frequency. The cross-attention does not rotate.
"""

from ropecore import (
    Attention,
    AxialInputs,
    Config,
    Names,
    Positions,
    RotarySpec,
    VisionTower,
    axial_spec,
    hookimpl,
    rope_block,
)


class Loftr(VisionTower):
    def spec(self, tower: Config) -> RotarySpec:
        row = tower.integer("hidden_size", default=self.hidden_size)
        head = self.head_size(tower)
        block = rope_block(tower, base_keys=["rope_theta"])
        factor = block.number("partial_rotary_factor", default=4.0)
        width = int(min(head * factor, row))
        if (width + 1) // 2 * 4 != row:
            raise block.error(
                "partial_rotary_factor",
                f"is {factor}, but times the head size, {head}, it must be half of {row}.",
            )
        base = self.theta(tower)
        whole = axial_spec(row, [row // 2] * 2, base, pairing="adjacent")
        frequencies = [base ** (-2 * (pair // 2) / width) for pair in range(row // 2)]
        return whole.replace(inv_freq=frequencies, axes=[0, 1] * (row // 4))

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        inputs.image()
        return super().axial_input_positions(config, inputs)


loftr: Loftr = Loftr(
    hidden_size=256,
    heads=8,
    layers=4,
    start=1,
    path=(),
    spellings={"num_hidden_layers": ["num_attention_layers"]},
    attention=Attention(scale=lambda config: loftr.head_size(config) ** -0.5),
)

NAMES = Names(
    loftr, "efficientloftr EfficientLoFTRModel EfficientLoFTRForKeypointMatching", verified="run"
)
