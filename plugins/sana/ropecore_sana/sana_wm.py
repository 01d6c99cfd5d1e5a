"""SANA-WM: Wan's rotation, and a "camera" spec for the second half of the camera branch's heads.

The host multiplies the first half by the camera's matrices, and undoes both on the output.
"""

from ropecore import Config, Names, RopeLayout, RotarySpec, hookimpl

from .common import axial_input_positions, dims, spec

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "SanaWMTransformer3DModel", verified="run")

_MIXED = "most of its layers have linear attention, and the others add a camera branch."


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if not config.flag("use_pe", default=True):
        config.ignore("pos_embed_type")
        return RopeLayout({"default": None}, attention={"default": _MIXED})
    if config.string("pos_embed_type", default="wan_rope") != "wan_rope":
        raise config.error("pos_embed_type", "must be 'wan_rope', the only one that the model has.")
    head_dim = config.integer("linear_head_dim", default=112)
    if head_dim % 4:
        raise config.error("linear_head_dim", f"is {head_dim}; it must be a multiple of 4.")
    main = spec(head_dim)
    # Each axis keeps its fastest pairs, as many as a head of half the size would give it.
    kept = [
        pair
        for axis, width in enumerate(dims(head_dim // 2))
        for pair in [i for i, own in enumerate(main.axes) if own == axis][: width // 2]
    ]
    if len(kept) != head_dim // 4:
        raise config.error("linear_head_dim", f"is {head_dim}, too small for the camera branch.")
    camera = RotarySpec(
        head_dim=head_dim,
        offset=head_dim // 2,
        inv_freq=[main.inv_freq[pair] for pair in kept],
        axes=[main.axes[pair] for pair in kept],
        num_axes=3,
        pairing="adjacent",
    )
    specs = {"default": main, "camera": camera}
    return RopeLayout(specs, attention=dict.fromkeys(specs, _MIXED))
