"""The memory attention of SAM 2, SAM 3's tracker and EdgeTAM, at (column, row).

Queries are one frame of the config's grid. The keys of the cross-attention are several frames and
then object pointers, at 0, up to `padded_length`. So ask for each one's positions, and rotate each
alone. EdgeTAM's keys have a smaller grid, and the spec "memory": each of their frames follows that
frame's global latents, at 0.
"""

from dataclasses import replace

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


class MemoryAttention(VisionTower):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("memory_attention_rope_dropout")
        self.sides(config)
        layout = RopeLayout.uniform(self.spec(config), self.layer_count(config))
        return self.described(config, layout)

    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        return _frames(inputs, self.sides(config), latents=0)

    def head_size(self, tower: Config, multiple: int = 1) -> int:
        key = "memory_attention_hidden_size"
        rate = tower.integer("memory_attention_downsample_rate", default=1)
        inner = tower.integer(key, default=self.hidden_size) // rate
        return super().head_size(tower.with_values(**{key: inner}), multiple)

    def theta(self, tower: Config) -> float:
        return tower.number("memory_attention_rope_theta", default=None) or super().theta(tower)

    def sides(self, config: Config) -> tuple[int, int]:
        """The columns and rows of a frame."""
        return pair(config, "memory_attention_rope_feat_sizes", 64)


class Sam3Tracker(MemoryAttention):
    def sides(self, config: Config) -> tuple[int, int]:
        config.ignore("memory_attention_rope_feat_sizes")  # The model works them out again.
        config.ignore("vision_config")  # Its rope keys are the backbone's.
        backbone = config.section("vision_config").section("backbone_config")
        side = config.integer("image_size", default=1008) // backbone.integer(
            "patch_size", default=14
        )
        return side, side


class EdgeTam(MemoryAttention):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        layout = super().rope_config(config)
        self._key_sides(config)
        specs = dict.fromkeys(("default", "memory"), layout.specs["default"])
        return self.described(config, replace(layout, specs=specs))

    @hookimpl
    def axial_input_positions(  # type: ignore[override]
        self, config: Config, inputs: AxialInputs, layer: str
    ) -> Positions:
        if layer == "memory":
            latents = config.integer("perceiver_resampler_num_latents", default=256, minimum=0)
            return _frames(inputs, self._key_sides(config), latents)
        if inputs.grid().frames > 1 or inputs.integer("padded_length", None) is not None:
            raise PromptError(
                'Queries are one frame, with no padding. For the keys, pass layer="memory".'
            )
        return _frames(inputs, self.sides(config), latents=0)

    def _key_sides(self, config: Config) -> tuple[int, int]:
        return pair(config, "memory_attention_rope_k_sizes", 16)


def _frames(inputs: AxialInputs, sides: tuple[int, int], latents: int) -> Positions:
    grid = inputs.grid()
    if (grid.columns, grid.rows) != sides:
        raise PromptError(
            f"grid_thw is {list(grid)}, but the config fixes each frame at {sides[1]} rows and "
            f"{sides[0]} columns."
        )
    builder = AxialBuilder(inputs, axes=2)
    _, rows, columns = grid.indices()
    for frames in [grid._replace(frames=1)] * grid.frames if latents else [grid]:
        builder.run("latent", latents)
        builder.grid(frames, (columns, rows))
    builder.pad_to(inputs.integer("padded_length", None))
    return builder.build()


sam2 = MemoryAttention(
    hidden_size=256,
    heads=1,
    layers=4,
    pairing="adjacent",
    spellings={
        "hidden_size": ["memory_attention_hidden_size"],
        "num_attention_heads": ["memory_attention_num_attention_heads"],
        "num_hidden_layers": ["memory_attention_num_layers"],
    },
    attention=Attention(),
)
sam3 = Sam3Tracker(**vars(sam2))
edgetam = replace(EdgeTam(**vars(sam2)), layers=2)

NAMES = [
    Names(sam2, "sam2_video Sam2VideoModel", verified="run"),
    Names(sam3, "sam3_tracker_video Sam3TrackerVideoModel", verified="run"),
    Names(edgetam, "edgetam_video EdgeTamVideoModel", verified="run"),
]
