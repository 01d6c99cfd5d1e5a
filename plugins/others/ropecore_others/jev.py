"""Jev. Its language model has M-RoPE sections, but all axes get the same position."""

from ropecore import Config, Names, RopeLayout, Wrapper, hookimpl


class Jev:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("model_type")  # It borrows Qwen3.5's.
        return Wrapper(language_model="qwen3_5_text").rope_config(config)


jev = Jev()

NAMES = Names(jev, "jev JevForDecision", verified="run")
