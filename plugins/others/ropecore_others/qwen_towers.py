"""Qwen's towers in other models. Their config classes are remote code, so no size has a default."""

from dataclasses import replace

from ropecore import Attention, Config, Names, VisionTower


class Borrowed(VisionTower):
    def section(self, config: Config) -> Config:
        tower = super().section(config)
        (width,) = self.spellings.get("hidden_size", ["hidden_size"])
        for key in (width, "num_heads", "depth", "spatial_merge_size"):
            tower.integer(key)
        for key in ("window_size", "patch_size") if self.window else ():
            tower.integer(key)
        return tower

    def theta(self, tower: Config) -> float:
        return self.base  # It is written into the code.


qwen3 = Borrowed(hidden_size=1152, heads=16, layers=27, merge=2, attention=Attention())
qwen2 = replace(qwen3, spellings={"hidden_size": ["embed_dim"]})
qwen2_5 = replace(qwen3, window=(112, 14))

NAMES = [
    Names(
        qwen3,
        "bailing_moe_v3_vl.vision BailingMoeV3VLForConditionalGeneration.vision",
        verified="run",
    ),
    Names(
        qwen3,
        "moss_vl.vision MossVLForConditionalGeneration.vision",
        "InternS1ProForConditionalGeneration.vision",
        "intern_s2_preview.vision InternS2PreviewForConditionalGeneration.vision",
        "interns2_mobius.vision InternS2MobiusForConditionalGeneration.vision",
    ),
    Names(qwen2, "KananaVForConditionalGeneration.vision", verified="run"),
    Names(qwen2, "POINTSV15ChatModel.vision Sarashina2VisionForCausalLM.vision"),
    Names(qwen2_5, "OpenCUAForConditionalGeneration.vision", verified="run"),
]
