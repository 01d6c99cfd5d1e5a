"""Jina Embeddings 3."""

from ropecore import Attention, Names, TextModel

jina_embeddings_v3 = TextModel(
    hidden_size=1024, heads=16, layers=24, max_position=8194, base=20_000.0, attention=Attention()
)

NAMES = Names(
    jina_embeddings_v3,
    "jina_embeddings_v3 JinaEmbeddingsV3ForMaskedLM JinaEmbeddingsV3ForQuestionAnswering",
    "JinaEmbeddingsV3ForSequenceClassification JinaEmbeddingsV3ForTokenClassification",
    "JinaEmbeddingsV3Model",
    verified="run",
)
