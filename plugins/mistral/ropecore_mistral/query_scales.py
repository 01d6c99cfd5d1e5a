"""Queries that grow by a step at each multiple of the trained length."""

from dataclasses import replace

from ropecore import Config, QueryScale, RopeLayout, rope_block

LENGTH = "original_max_position_embeddings"


def with_stated_scale(text: Config, layout: RopeLayout) -> RopeLayout:
    """The engines read a section of its own, `llama_4_scaling`, as in Mistral's params.json."""
    section = text.section("llama_4_scaling")
    return _scaled(layout, section, section.number("beta", positive=False) if section else 0)


def with_block_scale(text: Config, layout: RopeLayout) -> RopeLayout:
    """transformers keeps the strength in the rope block, and takes the block's trained length."""
    block = rope_block(text)
    beta = block.number("llama_4_scaling_beta", default=None, positive=False)
    if beta is None:
        return with_stated_scale(text, layout)
    return _scaled(
        layout, block.with_defaults(**{LENGTH: text.integer("max_position_embeddings")}), beta
    )


def _scaled(layout: RopeLayout, section: Config, beta: float) -> RopeLayout:
    if not beta:
        section.ignore(LENGTH)
        return layout
    scale = QueryScale("steps", section.integer(LENGTH), beta)
    return replace(layout, query_scales=dict.fromkeys(layout.specs, scale))
