"""The tower of Muse Glimmer and Muse Spark: (column, row) from 1, in window order in every layer.

A window is as large as the table of learned positions. Patches merge only after the last layer.
"""

from ropecore import Attention, Config, Names, VisionTower


class MuseTower(VisionTower):
    def order(self, tower: Config) -> tuple[int, int]:
        return 1, tower.integer("pos_emb_height", default=32)


tower = MuseTower(
    hidden_size=1536, heads=16, layers=50, columns_first=True, start=1, attention=Attention()
)

NAMES = Names(
    tower,
    "muse_glimmer.vision muse_spark.vision MuseGlimmerForConditionalGeneration.vision",
    "MuseGlimmerModel.vision MuseSparkForConditionalGeneration.vision MuseSparkModel.vision",
    "muse_glimmer_vision muse_spark_vision",
    verified="run",
)
