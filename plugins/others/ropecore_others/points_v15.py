"""POINTS 1.5."""

from ropecore import Names, Wrapper

points_v15 = Wrapper(language_model="qwen2", fixed=True, keys=["llm_config"])

NAMES = Names(points_v15, "POINTSV15ChatModel", verified="run")
