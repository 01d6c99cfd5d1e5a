"""Seed-OSS."""

from ropecore import Attention, Names, TextModel

seed_oss = TextModel(
    hidden_size=4096, heads=80, layers=64, max_position=524288, head_dim=128, attention=Attention()
)

NAMES = Names(
    seed_oss,
    "seed_oss SeedOssForCausalLM SeedOssForQuestionAnswering SeedOssForSequenceClassification",
    "SeedOssForTokenClassification SeedOssModel",
    verified="run",
)
