"""Molmo 3."""

from dataclasses import replace

from ropecore import Config, Names, RopeLayout, TextModel, Wrapper, hookimpl

from .molmo2 import norm_step

molmo3_text = TextModel(
    hidden_size=2560,
    heads=32,
    layers=36,
    max_position=16384,
    head_dim=128,
    base=5e6,
    attention=lambda text, layer: replace(norm_step(text, layer), eps_key="rms_norm_eps"),
)


class Molmo3(Wrapper):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("pointer_rope_theta")  # It belongs to the head that points at patches.
        return super().rope_config(config)


molmo3 = Molmo3(language_model="molmo3_text", fixed=True, own_rope=True)

NAMES = [
    Names(molmo3_text, "molmo3_text Molmo3TextModel", verified="run"),
    Names(molmo3, "molmo3 Molmo3ForConditionalGeneration Molmo3Model", verified="run"),
]
