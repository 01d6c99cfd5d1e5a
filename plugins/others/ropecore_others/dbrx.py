"""DBRX."""

from ropecore import Attention, AttentionSpec, Config, Names, TextModel, head_size


def _base_from_attention(config: Config) -> Config:
    """The checkpoints keep their base in `attn_config`, where transformers overlooks it."""
    attention = config.section("attn_config")
    if (base := attention.number("rope_theta", default=None)) is None:
        return config
    for part in (config.section("rope_scaling"), config.section("rope_parameters"), config):
        if part.get("rope_theta") is not None:
            if (used := part.number("rope_theta")) != base:
                attention.refuse(
                    "rope_theta",
                    f"is {base:g}, but {part.path('rope_theta')} is {used:g}, which would be used. "
                    "transformers adds that default when it saves: remove it to use this base.",
                )
            return config
    return config.with_values(rope_theta=base)


def _clipped(text: Config, layer: int) -> AttentionSpec:
    return Attention(clip_key="clip_qkv").spec(
        text.section("attn_config").with_values(head_dim=head_size(text)), None
    )


dbrx = TextModel(
    hidden_size=2048,
    heads=16,
    layers=24,
    max_position=2048,
    head_dim="derived",
    spellings={"max_position_embeddings": "max_seq_len"},
    prepare=_base_from_attention,
    attention=_clipped,
)

NAMES = Names(dbrx, "dbrx DbrxForCausalLM DbrxModel", verified="run")
