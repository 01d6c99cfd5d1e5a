"""The tower of dots.ocr and dots.vlm1: patches in merge blocks, with the base in its code."""

from ropecore import Attention, Config, Names, VisionTower


class Tower(VisionTower):
    def theta(self, tower: Config) -> float:
        return self.base


tower = Tower(
    hidden_size=1536,
    heads=12,
    layers=42,
    merge=2,
    spellings={"hidden_size": ["embed_dim"]},
    attention=Attention(),
)

NAMES = Names(
    tower,
    "dots_ocr.vision DotsOCRForCausalLM.vision dots_vlm.vision DotsVLMForCausalLM.vision dots_vit",
    verified="run",
)
