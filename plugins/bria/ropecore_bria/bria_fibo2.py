"""Bria FIBO 2: gist tokens at (1 + i, 0, 0) stand for the prompt, and images lie past them all.

`text_length` is the prompt's own length, or a list of a batch's. If those need different numbers of
gist tokens, the model moves the gist from before the images to after them.
"""

import math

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

NAMES = Names(__name__, "BriaFibo2Transformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    _gist_count(config, 0)
    head_dim = config.integer("dim", default=3584) // config.integer("n_heads", default=28)
    dims = config.integers("axes_dims", default=(32, 48, 48), count=3)
    base = config.number("rope_theta", default=256)
    spec = axial_spec(head_dim, dims, base, pairing="adjacent", partial=False)
    step = Attention(norm="rms", eps=1e-05, eps_key="norm_eps")
    return with_attention(config, RopeLayout.uniform(spec), step)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    counts: set[int] = {_gist_count(config, text) for text in inputs.integers("text_length")}
    if not counts:
        raise PromptError("text_length is empty; it needs the length of each prompt.")
    before, after = (max(counts), 0) if len(counts) == 1 else (0, max(counts))
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", before, (1, 0, 0), step=(1, 0, 0))
    first = config.integer("max_num_gist_tokens", default=512) + 1
    for plane, grid in enumerate(inputs.images(), start=first):
        builder.grid(grid, (plane, *grid.indices()[1:]))
    builder.run("text", after, (1, 0, 0), step=(1, 0, 0))
    return builder.build()


def _gist_count(config: Config, text: int) -> int:
    """It grows evenly with the text between two lengths, and is rounded up to a step."""
    least = config.integer("min_num_gist_tokens", default=256)
    most = config.integer("max_num_gist_tokens", default=512)
    step = config.integer("gist_step", default=64)
    short = config.integer("gist_min_text_len", default=256, minimum=0)
    long = config.integer("gist_max_text_len", default=2048)
    if long <= short:
        raise config.error("gist_min_text_len", f"is {short}; it must be below {long}.")
    share = min(max((text - short) / (long - short), 0.0), 1.0)
    return max(least, min(most, math.ceil((least + share * (most - least)) / step) * step))
