"""PRX: text, which has keys only, at 0, then (row, column). Queries take the image's part."""

from ropecore import Config, Names, RopeLayout, axial_spec, hookimpl

from .glm_image import axial_input_positions

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "PRXTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    head_dim = config.integer("hidden_size", default=1792) // config.integer(
        "num_heads", default=28
    )
    dims = config.integers("axes_dim", default=(32, 32))
    if len(dims) != 2:
        raise config.error("axes_dim", f"has {len(dims)} entries; it needs 2.")
    base = config.number("theta", default=10_000)
    return RopeLayout.uniform(axial_spec(head_dim, dims, base, pairing="adjacent", partial=False))
