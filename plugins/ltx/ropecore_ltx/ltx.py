"""LTX-Video: positions run from -1 to 1 over 20 seconds and 2,048 pixels.

`vae_scale_factors`, which the VAE's config holds, defaults to (8, 32, 32). `causal` is for the
condition pipeline, whose first latent covers one frame.
"""

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, RopeLayout, hookimpl

from .common import row_spec, row_step, row_width

NAMES = Names(__name__, "LTXVideoTransformer3DModel", verified="run")

_SECONDS, _PIXELS = 20, 2048


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    spec = row_spec(row_width(config, head_dim=64), 3, 10_000)
    return RopeLayout({"default": spec}, attention={"default": row_step(1e-5, config, spec)})


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    grid = inputs.grid()
    t, h, w = grid.indices()
    time, height, width = inputs.integers("vae_scale_factors", [8, 32, 32], count=3, minimum=1)
    patch = config.integer("patch_size", default=1)
    frames = (
        (inputs.integer("start_frame", 0) + t) * config.integer("patch_size_t", default=1) * time
    )
    if inputs.flag("causal", False):
        frames = (frames + 1 - time).clip(min=0)
    seconds = frames / inputs.number("fps")
    shares = seconds / _SECONDS, h * (patch * height / _PIXELS), w * (patch * width / _PIXELS)
    builder = AxialBuilder(inputs, axes=3)
    builder.grid(grid, [2 * share - 1 for share in shares])
    return builder.build()
