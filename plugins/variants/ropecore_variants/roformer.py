"""RoFormer, the model that introduced the rotation."""

from ropecore import Config, Names, RopeLayout, hookimpl, layer_count, rotary_spec, text_config


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    """Adjacent pairs of the whole head rotate."""
    config = text_config(config)
    if config.flag("rotary_value", default=False):
        raise config.error(
            "rotary_value",
            "is true, so the model rotates its values too, and a rotary layer takes only queries "
            "and keys. Pass all three through ropecore.get_rope(head_dim=..., pairing='adjacent').",
        )
    config = config.with_values(head_dim=None).with_defaults(
        hidden_size=768, num_attention_heads=12, num_hidden_layers=12, max_position_embeddings=1536
    )
    spec = rotary_spec(config, pairing="adjacent", partial=False)
    return RopeLayout.uniform(spec, layer_count(config))


NAMES = Names(
    __name__,
    "roformer RoFormerForCausalLM RoFormerForMaskedLM RoFormerForMultipleChoice",
    "RoFormerForQuestionAnswering RoFormerForSequenceClassification",
    "RoFormerForTokenClassification RoFormerModel",
    verified="run",
)
