"""MiMo-V2 Omni's tower. Its "columns" layers see the merge blocks column by column."""

import numpy as np

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    VisionTower,
    axial_spec,
    hookimpl,
)

KEY = "vit_window_attn_types"
ROWS = VisionTower(hidden_size=1280, heads=32, layers=28, merge=2, attention=Attention())


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    tower = ROWS.section(config)
    ROWS.order(tower)
    tower.ignore("hidden_size", "num_heads", "kv_channels")  # q and k have a size of their own.
    size, count = tower.integer("qk_channels", default=64), ROWS.layer_count(tower)
    spec = axial_spec(size, [size // 2] * 2, ROWS.base, pairing="half", partial=False)
    kinds = tower.integers(KEY, default=None, minimum=-1, maximum=1) or [-1] * count
    if len(kinds) != count:
        raise tower.error(KEY, f"has {len(kinds)} entries; it needs {count}, one for each layer.")
    layers = ["columns" if kind == 1 else "rows" for kind in kinds]
    return ROWS.described(tower, RopeLayout(dict.fromkeys(layers, spec), layers))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions:
    if layer == "rows":
        return ROWS.axial_input_positions(config, inputs)
    merge, _ = ROWS.order(ROWS.section(config))
    builder = AxialBuilder(inputs, axes=2)
    for grid in inputs.grids():
        # The grid on its side has the blocks in this order. Inside a block, rows still come first.
        turned = grid._replace(rows=grid.columns, columns=grid.rows)
        _, down, across = turned.indices()
        (column, inner_row), (row, inner_column) = np.divmod(down, merge), np.divmod(across, merge)
        builder.grid(turned, (row * merge + inner_row, column * merge + inner_column), merge=merge)
    return builder.build()


NAMES = Names(__name__, "mimo_v2.vision MiMoV2OmniForCausalLM.vision mimovl", verified="run")
