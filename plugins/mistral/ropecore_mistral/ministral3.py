"""Ministral 3. Every layer scales its queries by position."""

from ropecore import Attention, Names, TextModel

from .query_scales import with_block_scale

SCALING = {
    "rope_type": "yarn",
    "factor": 16.0,
    "original_max_position_embeddings": 16384,
    "rope_theta": 1e6,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.1,
}

ministral3 = TextModel(
    hidden_size=4096,
    heads=32,
    layers=34,
    max_position=262144,
    head_dim=128,
    scaling=SCALING,
    finish=with_block_scale,
    attention=Attention(),
)

NAMES = [
    Names(
        ministral3,
        "ministral3 Ministral3ForCausalLM Ministral3ForQuestionAnswering",
        "Ministral3ForSequenceClassification Ministral3ForTokenClassification Ministral3Model",
        verified="run",
    ),
    Names(ministral3, "EmbeddingNemotron3Model NemotronForDecision", verified="run"),
]
