"""LFM3-VL's tower: patches in merge blocks. Its convolution layers have no rotary."""

from ropecore import Attention, Config, Names, RopeLayout, VisionTower, hookimpl


class Lfm3Tower(VisionTower):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        tower = self.section(config).with_defaults(num_hidden_layers=self.layers)
        self.order(tower)
        layers = tower.strings("layer_types", default=None) or [
            "conv" if index < 2 or index % 2 else "full_attention"
            for index in range(self.layer_count(tower))
        ]
        specs = {"full_attention": self.spec(tower), "conv": None}
        return self.described(tower, RopeLayout.per_layer(tower, layers, specs))


tower = Lfm3Tower(
    hidden_size=1024,
    heads=16,
    layers=14,
    base=1e6,
    merge=2,
    attention=Attention(norm="rms", eps=1e-5, eps_key="norm_eps"),
)

NAMES = Names(
    tower,
    "lfm3_vl.vision Lfm3VlForConditionalGeneration.vision Lfm3VlModel.vision lfm3_vl_vision",
    verified="run",
)
