"""V-JEPA 2: (frame, row, column), where a frame is a tubelet. The predictor's spec is "predictor".

The model numbers its tokens, and decodes each number with the config's square crop, whatever the
input's shape. For masked tokens, pass their numbers as `indices`, in place of `grid_thw`. The
predictor sorts those of the context and the target together.
"""

import numpy as np

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    RotarySpec,
    VisionTower,
    axial_spec,
    hookimpl,
)

encoder = VisionTower(hidden_size=1024, heads=16, layers=24, path=(), attention=Attention())
predictor = VisionTower(
    hidden_size=384,
    heads=12,
    layers=12,
    spellings={key: [f"pred_{key}"] for key in ("hidden_size", "num_attention_heads")},
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    _side(config)
    specs = {
        "default": _spec(encoder.head_size(config)),
        "predictor": _spec(predictor.head_size(config)),
    }
    return encoder.described(config, RopeLayout(specs, ["default"] * encoder.layer_count(config)))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    side = _side(config)
    builder = AxialBuilder(inputs, axes=3)
    indices = inputs.integers("indices", None)
    count = inputs.grid().size if indices is None else len(indices)
    inputs.check_all_read()  # before the numbers are allocated
    numbers = np.arange(count) if indices is None else np.array(indices, np.int64)
    builder.place("video", (numbers // side**2, numbers // side % side, numbers % side))
    return builder.build()


def _spec(head_dim: int) -> RotarySpec:
    """Pairs are adjacent, but an axis's channels climb its ladder twice, as for half pairs."""
    width = head_dim // 6 * 2
    spec = axial_spec(head_dim, [width] * 3, 10_000, pairing="adjacent")
    channels = [*spec.inv_freq[: width // 2]] * 6
    return spec.replace(inv_freq=channels[::2], second_inv_freq=channels[1::2])


def _side(config: Config) -> int:
    patch = config.integer("patch_size", default=16)
    crop = config.integer("crop_size", default=256, maximum=2**24)
    if crop < patch:
        raise config.error("crop_size", f"is {crop}, less than one patch, of {patch}.")
    return crop // patch


NAMES = Names(__name__, "vjepa2 VJEPA2Model VJEPA2ForVideoClassification", verified="run")
