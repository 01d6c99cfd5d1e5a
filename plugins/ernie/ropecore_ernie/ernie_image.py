"""ERNIE-Image: the image on the plane where the text ends, then text at (i, 0, 0).

In a padded batch, each sample gives its own `unpadded_text_length`.
"""

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    axial_spec,
    hookimpl,
    with_attention,
)

NAMES = Names(__name__, "ErnieImageTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    heads = config.integer("num_attention_heads", default=24)
    head_dim = config.integer("hidden_size", default=3072) // heads
    dims = config.integers("rope_axes_dim", default=(32, 48, 48), count=3)
    runs = axial_spec(head_dim, dims, config.number("rope_theta", default=256), pairing="half")
    # Angles are laid out for adjacent pairs, but channels pair up by halves. So the two channels of
    # a pair differ in both frequency and axis.
    pairs = len(runs.inv_freq)
    inv_freq = [runs.inv_freq[channel // 2] for channel in range(2 * pairs)]
    axes = [runs.axes[channel // 2] for channel in range(2 * pairs)]
    spec = runs.replace(
        inv_freq=inv_freq[:pairs],
        second_inv_freq=inv_freq[pairs:],
        axes=axes[:pairs],
        second_axes=axes[pairs:],
        num_axes=3,
    )
    step = Attention(norm="rms", eps_key="eps", switch=("qk_layernorm", True))
    return with_attention(config, RopeLayout.uniform(spec), step)


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    width = inputs.integer("text_length")
    text = inputs.integer("unpadded_text_length", width, maximum=width)
    grid = inputs.image()
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, (text, *grid.indices()[1:]))
    builder.run("text", width, step=(1, 0, 0))
    return builder.build()
