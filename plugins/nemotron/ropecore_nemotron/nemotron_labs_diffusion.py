"""Nemotron Labs Diffusion. Its queries are scaled by position, as Ministral 3's are.

The engines' config classes have different sizes as defaults, so those have none here.
"""

from dataclasses import replace

from ropecore import Attention, Config, Names, QueryScale, RopeLayout, TextModel, rope_block


def _with_query_scale(text: Config, layout: RopeLayout) -> RopeLayout:
    block = rope_block(text)
    if not (beta := block.number("llama_4_scaling_beta", default=None, positive=False)):
        return layout
    longest = text.integer("max_position_embeddings")
    length = block.integer("original_max_position_embeddings", default=longest)
    return replace(layout, query_scales={"default": QueryScale("steps", length, beta)})


nemotron_labs_diffusion = TextModel(
    max_position=262144,
    head_dim=128,
    base=1e6,
    fraction=1.0,
    finish=_with_query_scale,
    attention=Attention(),
)

NAMES = Names(
    nemotron_labs_diffusion,
    "nemotron_labs_diffusion NemotronLabsDiffusionModel NemotronLabsDiffusionForCausalLM",
    verified="run",
)
