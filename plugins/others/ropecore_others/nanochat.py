"""nanochat. Its pairs rotate the other way, so every frequency is negative."""

from dataclasses import replace

from ropecore import Attention, Config, LengthStep, Names, RopeLayout, TextModel


def _backwards(config: Config, layout: RopeLayout) -> RopeLayout:
    spec = layout.specs["default"]
    negated = spec and spec.replace(
        inv_freq=[-f for f in spec.inv_freq],
        steps=[LengthStep(s.above, [-f for f in s.inv_freq], s.scale) for s in spec.steps],
    )
    return replace(layout, specs={"default": negated})


nanochat = TextModel(
    hidden_size=768,
    heads=6,
    layers=12,
    max_position=2048,
    finish=_backwards,
    attention=Attention(norm="rms", weights=None, after_rotation=True),
)

NAMES = Names(nanochat, "nanochat NanoChatModel NanoChatForCausalLM", verified="run")
