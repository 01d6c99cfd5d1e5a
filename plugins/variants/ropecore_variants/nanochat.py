"""nanochat."""

from ropecore import (
    Config,
    LengthStep,
    Names,
    RopeLayout,
    hookimpl,
    layer_count,
    rotary_spec,
    text_config,
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Pairs turn the other way, so every frequency is negative."""
    config = text_config(config).with_defaults(
        hidden_size=768, num_attention_heads=6, num_hidden_layers=12, max_position_embeddings=2048
    )
    spec = rotary_spec(config, partial=False)
    backwards = spec.replace(
        inv_freq=[-f for f in spec.inv_freq],
        steps=[LengthStep(s.above, [-f for f in s.inv_freq], s.scale) for s in spec.steps],
    )
    return RopeLayout.uniform(backwards, layer_count(config))


NAMES = Names(__name__, "nanochat NanoChatModel NanoChatForCausalLM", verified="run")
