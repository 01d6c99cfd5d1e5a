"""MoonViT, the tower of Kimi-VL and LocateAnything, and Kimi K3's, whose heads are wider.

They rotate as Kimi K2.5's does, with the base written into their code.
"""

from ropecore import Attention, AxialInputs, Config, Names, Positions, hookimpl

from .kimi_k25_vision import KimiTower

SIZES = ("hidden_size", "num_attention_heads", "num_hidden_layers")


class FixedBase(KimiTower):
    def theta(self, tower: Config) -> float:
        return self.base


class MoonViT(FixedBase):
    @hookimpl
    def axial_input_positions(self, config: Config, inputs: AxialInputs) -> Positions:
        inputs.images()
        return super().axial_input_positions(config, inputs)


class K3(FixedBase):
    def head_size(self, tower: Config, multiple: int = 1) -> int:
        """q, k and v have a width of their own. A null gives them the tower's."""
        if tower.get("qkv_hidden_size", True) is None:
            width = tower.integer("vt_hidden_size", default=1024)
            tower = tower.with_values(qkv_hidden_size=width)
        return super().head_size(tower, multiple)

    def section(self, config: Config) -> Config:
        tower = super().section(config)
        tower.ignore("vt_hidden_size", *SIZES)  # The config class saves copies under these names.
        return tower


moonvit = MoonViT(
    hidden_size=1152,
    heads=16,
    layers=27,
    pairing="adjacent",
    columns_first=True,
    attention=Attention(),
)
k3 = K3(
    hidden_size=1536,
    heads=12,
    layers=27,
    pairing="adjacent",
    columns_first=True,
    spellings={key: [f"vt_{key}"] for key in SIZES} | {"hidden_size": ["qkv_hidden_size"]},
    attention=Attention(),
)

NAMES = [
    Names(
        moonvit,
        "kimi_vl.vision KimiVLForConditionalGeneration.vision moonvit",
        "locateanything.vision LocateAnythingForConditionalGeneration.vision",
        verified="run",
    ),
    Names(
        k3,
        "kimi_k3.vision kimi_k31.vision kimi_k3_vision",
        "KimiK3ForConditionalGeneration.vision KimiK31ForConditionalGeneration.vision",
        verified="run",
    ),
]
