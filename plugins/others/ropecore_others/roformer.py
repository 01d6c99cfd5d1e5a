"""RoFormer, the model that introduced the rotation."""

from ropecore import Attention, Config, Names, TextModel


def _refuse_rotated_values(config: Config) -> Config:
    if config.flag("rotary_value", default=False):
        raise config.error(
            "rotary_value",
            "is true, so the model rotates its values too, and a rotary layer takes only queries "
            "and keys. Pass all three through ropecore.get_rope(head_dim=..., pairing='adjacent').",
        )
    return config


roformer = TextModel(
    hidden_size=768,
    heads=12,
    layers=12,
    max_position=1536,
    head_dim="derived",
    pairing="adjacent",
    prepare=_refuse_rotated_values,
    attention=Attention(),
)

NAMES = Names(
    roformer,
    "roformer RoFormerForCausalLM RoFormerForMaskedLM RoFormerForMultipleChoice",
    "RoFormerForQuestionAnswering RoFormerForSequenceClassification",
    "RoFormerForTokenClassification RoFormerModel",
    verified="run",
)
