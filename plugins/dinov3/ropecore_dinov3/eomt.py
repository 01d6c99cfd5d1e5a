"""EoMT: DINOv3, whose last `num_blocks` layers ("late") see the queries first, at 0."""

from ropecore import (
    Attention,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    VisionTower,
    hookimpl,
)

from .dinov3 import centered_patches

tower = VisionTower(hidden_size=1024, heads=16, layers=24, base=100, path=(), attention=Attention())


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    count = tower.layer_count(config)
    late = config.integer("num_blocks", default=4, minimum=0)
    if late > count:
        raise config.error("num_blocks", f"is {late}, but there are only {count} layers.")
    layers = ["early"] * (count - late) + ["late"] * late
    specs = dict.fromkeys(("early", "late"), tower.spec(config))
    return tower.described(config, RopeLayout(specs, layers))


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions:
    queries = config.integer("num_queries", default=200) if layer == "late" else 0
    return centered_patches(config, inputs, registers=4, queries=queries)


NAMES = Names(__name__, "eomt_dinov3 EomtDinov3ForUniversalSegmentation", verified="run")
