"""Ovis 1.6 and 2, as they were released."""

from ropecore import Names, Wrapper

ovis = Wrapper(keys=["llm_config", "text_config"])

NAMES = Names(ovis, "ovis Ovis", verified="run")
