"""OmniGen: Phi-3's LongRoPE, on one axis that counts all tokens.

`text_length` counts the prompt with its input images, and the timestep's token.
"""

import math

from ropecore import (
    Attention,
    AxialBuilder,
    AxialInputs,
    Config,
    LengthStep,
    Names,
    Positions,
    RopeLayout,
    axial_spec,
    hookimpl,
    with_attention,
)

NAMES = Names(__name__, "OmniGenTransformer2DModel", verified="run")


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    heads = config.integer("num_attention_heads", default=32)
    head_dim = config.integer("hidden_size", default=3072) // heads
    plain = axial_spec(
        head_dim, [head_dim], config.number("rope_base", default=10_000), pairing="half"
    )
    trained = config.integer("original_max_position_embeddings", default=4096, minimum=2)
    growth = config.integer("max_position_embeddings", default=131_072) / trained
    scale = math.sqrt(1 + math.log(max(growth, 1), trained))
    block = config.section("rope_scaling")
    block.ignore("type", "rope_type")  # The model has no other scaling.

    def slowed(key: str) -> list[float]:
        factors = block.numbers(key)
        if len(factors) != head_dim // 2:
            raise block.error(key, f"has {len(factors)} entries; it needs {head_dim // 2}.")
        return [each / factor for each, factor in zip(plain.inv_freq, factors, strict=True)]

    long = LengthStep(trained, slowed("long_factor"), scale)
    rotation = RopeLayout.uniform(
        plain.replace(inv_freq=slowed("short_factor"), scale=scale, steps=[long])
    )
    return with_attention(config, rotation, Attention())


@hookimpl
def axial_input_positions(inputs: AxialInputs) -> Positions:
    builder = AxialBuilder(inputs, axes=1)
    builder.run("text", inputs.integer("text_length"), step=1)
    if inputs.grids(default=None):
        builder.run("image", inputs.image().size, len(builder), step=1)
    return builder.build()
