"""SAM 3's backbone, at (column, row).

"window" layers count from 0 in each window. The grid is first padded to whole windows, and `order`
refers to that padded grid. "global" layers are scaled to span one window. They have the config's
sides swapped, as in transformers, which shows only if `image_size` is not square.
"""

from dataclasses import dataclass, replace

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    PromptError,
    RopeLayout,
    VisionTower,
    hookimpl,
)

from .common import pair


@dataclass(frozen=True, eq=False, kw_only=True)
class Backbone(VisionTower):
    resizes: bool = False
    """Whether the whole config's `image_size` replaces the backbone's even by its default."""

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        tower = self.section(config)
        specs = dict.fromkeys(("window", "global"), self.spec(tower))
        return self.described(tower, RopeLayout(specs, self._layers(tower)))

    @hookimpl
    def axial_input_positions(  # type: ignore[override]
        self, config: Config, inputs: AxialInputs, layer: str
    ) -> Positions:
        tower = self.section(config)
        window = tower.integer("window_size", default=24)
        grid = inputs.image()
        height, width = self._sides(config)
        if (layer == "global" or "global" in self._layers(tower)) and grid.size != height * width:
            raise PromptError(
                f"grid_thw is {list(grid)}, but image_size and patch_size fix the global layers "
                f"at {height} x {width} patches."
            )
        builder = AxialBuilder(inputs, axes=2)
        if layer == "global":
            swapped = grid._replace(rows=width, columns=height)
            _, rows, columns = swapped.indices()
            builder.grid(swapped, (columns * (window / height), rows * (window / height)))
        else:
            padded = grid._replace(
                rows=grid.rows + -grid.rows % window, columns=grid.columns + -grid.columns % window
            )
            _, rows, columns = padded.indices()
            builder.grid(padded, (columns % window, rows % window), window=window)
        return builder.build()

    def _layers(self, tower: Config) -> list[str]:
        wide = tower.integers("global_attn_indexes", default=(7, 15, 23, 31))
        return ["global" if i in wide else "window" for i in range(self.layer_count(tower))]

    def _sides(self, config: Config) -> tuple[int, int]:
        tower = self.section(config)
        patch = tower.integer("patch_size", default=14)
        # An outer section hands its size down, over the backbone's own.
        sections = [config]
        for key in self.path:
            if key in sections[-1]:
                sections.append(sections[-1].section(key))
        owner = next((each for each in sections if each.get("image_size") is not None), tower)
        if self.resizes:
            owner = config
        if not isinstance(owner.get("image_size"), tuple):
            side = owner.integer("image_size", default=1008) // patch
            return side, side
        height, width = pair(owner, "image_size")
        return height // patch, width // patch


sam3 = Backbone(
    hidden_size=1024,
    heads=16,
    layers=32,
    pairing="adjacent",
    path=("detector_config", "vision_config", "backbone_config"),
    model_types=("sam3_vit_model",),
    attention=Attention(),
)
tracker_video = replace(sam3, resizes=True)

NAMES = [
    Names(
        sam3,
        "sam3.vision Sam3Model.vision sam3_video.vision Sam3VideoModel.vision sam3_vision_model",
        "Sam3VisionModel sam3_vit_model Sam3ViTModel",
        verified="run",
    ),
    Names(tracker_video, "sam3_tracker_video.vision Sam3TrackerVideoModel.vision", verified="run"),
]
