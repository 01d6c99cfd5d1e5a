"""Ovis2.5's tower: merge blocks in window order, which the full-attention layers keep."""

from ropecore import Attention, Config, Names, VisionTower


class OvisTower(VisionTower):
    def section(self, config: Config) -> Config:
        # The original checkpoints have a vit_config, with a hidden_stride.
        is_original = "vit_config" in config and "vision_config" not in config
        return config.section("vit_config") if is_original else super().section(config)


tower = OvisTower(
    hidden_size=1152,
    heads=16,
    layers=27,
    merge=2,
    window=(112, 16),
    spellings={"spatial_merge_size": ["spatial_merge_size", "hidden_stride"]},
    attention=Attention(),
)

NAMES = Names(
    tower,
    "ovis2_5.vision Ovis2_5.vision Ovis2_5ForConditionalGeneration.vision",
    "Ovis2_5Model.vision ovis2_5_vision",
    verified="run",
)
