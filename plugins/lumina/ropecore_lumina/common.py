"""What the models of this lineage share."""

from ropecore import Config, RopeLayout, axial_spec


def three_dims(config: Config, key: str, default: tuple[int, ...]) -> tuple[int, ...]:
    dims = config.integers(key, default=default)
    if len(dims) != 3:
        raise config.error(key, f"has {len(dims)} entries; it needs 3.")
    return dims


def z_image_layout(config: Config, width: int, heads: int) -> RopeLayout:
    """`width` and `heads` are the model's defaults."""
    head_dim = config.integer("dim", default=width) // config.integer("n_heads", default=heads)
    dims = three_dims(config, "axes_dims", (32, 48, 48))
    base = config.number("rope_theta", default=256)
    return RopeLayout.uniform(axial_spec(head_dim, dims, base, pairing="adjacent", partial=False))
