"""Mixtral."""

from ropecore import Attention, Names, TextModel

mixtral = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=131072, base=1e6, attention=Attention()
)

NAMES = [
    Names(
        mixtral,
        "mixtral MixtralForCausalLM MixtralForQuestionAnswering MixtralForSequenceClassification",
        "MixtralForTokenClassification MixtralModel",
        verified="run",
    ),
    # SGLang's class of this name drops a config's scaling and head_dim. Mixtral's has neither.
    Names(mixtral, "QuantMixtralForCausalLM", verified="run"),
]
