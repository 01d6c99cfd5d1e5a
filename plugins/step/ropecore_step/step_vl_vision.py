"""Step3-VL-10B's tower, which rotates as Step 3.7's does. Its sizes have no defaults."""

from ropecore import Config, Names

from .step3p7_vision import StepTower
from .step3p7_vision import tower as step3p7


class Tower(StepTower):
    def section(self, config: Config) -> Config:
        tower = super().section(config)
        for key in ("width", "heads", "layers"):
            tower.integer(key)
        if not tower.flag("use_rope2d", default=True):
            raise tower.error("use_rope2d", "is false, so this tower does not rotate.")
        if tower.flag("use_cls_token", default=False):
            raise tower.error(
                "use_cls_token", "is true. Only towers without that token are served."
            )
        return tower

    def theta(self, tower: Config) -> float:
        return self.base


tower = Tower(**vars(step3p7))

NAMES = Names(tower, "StepVLForConditionalGeneration.vision", verified="run")
