"""Helios: the short history and then the target, at frames that the caller chooses.

The grids are the target's and the short history's. `start_frame` places the target, and
`history_frames` lists the history's frames. The mid and long histories are refused.
"""

import numpy as np

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RopeLayout,
    axial_spec,
    hookimpl,
    with_attention,
)

NAMES = Names(__name__, "HeliosTransformer3DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    dims = config.integers("rope_dim", default=(44, 42, 42), count=3)
    head_dim = config.integer("attention_head_dim", default=128)
    base = config.number("rope_theta", default=10_000)
    spec = axial_spec(head_dim, dims, base, pairing="adjacent", partial=False)
    heads = config.integer("num_attention_heads", default=40)
    sized = config.with_values(num_attention_heads=heads, num_key_value_heads=heads)
    step: Attention | str = Attention(norm="rms", eps_key="eps", across_heads=True)
    if config.flag("is_amplify_history", default=False):
        step = "it multiplies the history's keys by a learned factor."
    return with_attention(sized, RopeLayout.uniform(spec), step)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    target, *histories = inputs.grids()
    if len(histories) > 1:
        raise PromptError(
            "Helios takes the target's grid and the short history's. It averages cos and sin over "
            "the mid and long histories, which shortens each pair: no position does that."
        )
    builder = AxialBuilder(inputs, axes=3)
    for grid in histories:
        chosen = np.array(inputs.integers("history_frames", count=grid.frames))
        frames, rows, columns = grid.indices()
        builder.grid(grid, (chosen[frames], rows, columns))
    frames, rows, columns = target.indices()
    builder.grid(target, (inputs.integer("start_frame", 0) + frames, rows, columns))
    return builder.build()
