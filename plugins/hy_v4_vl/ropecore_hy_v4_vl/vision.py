"""The tower of HY-V4-VL and HY-V4-Flash, row by row. It rotates only with `use_2d_rope`."""

from dataclasses import replace

from ropecore import Attention, Config, Names, RopeLayout, VisionTower, hookimpl, with_attention


class Tower(VisionTower):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        tower, layout = self.section(config), super().rope_config(config)
        share = tower.number("rope_2d_percent", default=1.0)
        if not tower.flag("use_2d_rope", default=False):
            step = Attention().spec(tower, layout.specs["default"])
            return with_attention(tower, replace(layout, specs={"default": None}), step)
        if share != 1:
            raise tower.error("rope_2d_percent", f"is {share:g}, and the engines take only 1.")
        return layout

    def theta(self, tower: Config) -> float:
        return tower.number("rope_2d_theta", default=self.base)


tower = Tower(hidden_size=1152, heads=16, layers=27, attention=Attention())

NAMES = Names(
    tower,
    "hy_v4_vl.vision hy_v4_flash.vision hy_v4_flash_vl.vision hy_v4_vl_vision",
    "HYV4VLForConditionalGeneration.vision HYV4FlashVLForConditionalGeneration.vision",
    "HYV4FlashForConditionalGeneration.vision",
    verified="run",
)
