"""Kimi K2.5's tower: row by row. Pairs alternate column and row, and share each frequency.

The checkpoint pairs adjacent channels. transformers permutes them into halves while it loads.
"""

from ropecore import Attention, Config, Names, RotarySpec, VisionTower


class KimiTower(VisionTower):
    def spec(self, tower: Config) -> RotarySpec:
        spec = super().spec(tower)
        ladder = spec.inv_freq[: spec.head_dim // 4]
        twice = [frequency for frequency in ladder for _ in range(2)]
        return spec.replace(inv_freq=twice, axes=[0, 1] * len(ladder))


tower = KimiTower(
    hidden_size=1152,
    heads=16,
    layers=27,
    pairing="adjacent",
    columns_first=True,
    # The original checkpoints have the longer names.
    spellings={
        key: [key, f"vt_{key}"]
        for key in ("hidden_size", "num_attention_heads", "num_hidden_layers")
    },
    attention=Attention(),
)

NAMES = Names(
    tower,
    "kimi_k25.vision KimiK25ForConditionalGeneration.vision",
    "Kimi_K25ForConditionalGeneration.vision Kimi_K25Model.vision kimi_k25_vision",
    verified="run",
)
