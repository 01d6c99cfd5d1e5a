"""Z-Image: the image, then text at (1 + i, 0, 0). The model pads each to a multiple of 32.

The text's padding counts on, and the image starts on the next plane. The omni mode is refused.

The ControlNet borrows its transformer's rope module, and has no rope keys. If your transformer's
`axes_dims` or `rope_theta` are not the published ones, load its config for both.
"""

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

NAMES = Names(__name__, "ZImageTransformer2DModel", "ZImageControlNetModel", verified="run")

_MULTIPLE = 32


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("dim", default=3840) // config.integer("n_heads", default=30)
    dims = config.integers("axes_dims", default=(32, 48, 48), count=3)
    base = config.number("rope_theta", default=256)
    spec = axial_spec(head_dim, dims, base, pairing="adjacent", partial=False)
    step = Attention(norm="rms", eps=1e-05, eps_key=None, switch=("qk_norm", True))
    return with_attention(config, RopeLayout.uniform(spec), step)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    grid, *references = inputs.grids()
    if references:
        raise PromptError(
            "Z-Image takes one grid. Its omni mode, with references, also places several captions "
            "and SigLIP features, and is not served: pass the model's own ids to the layer."
        )
    text = inputs.integer("text_length")
    padding = -text % _MULTIPLE
    frames, rows, columns = grid.indices()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, (1 + text + padding + frames, rows, columns))
    builder.run("padding", -grid.size % _MULTIPLE)
    builder.run("text", text, (1, 0, 0), step=(1, 0, 0))
    builder.run("padding", padding, (1 + text, 0, 0), step=(1, 0, 0))
    return builder.build()
