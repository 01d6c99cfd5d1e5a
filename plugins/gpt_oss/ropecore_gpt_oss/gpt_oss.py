"""gpt-oss, which has YaRN by default."""

from ropecore import Attention, Names, TextModel

SCALING = {
    "rope_type": "yarn",
    "factor": 32.0,
    "original_max_position_embeddings": 4096,
    "truncate": False,
}

gpt_oss = TextModel(
    hidden_size=2880,
    heads=64,
    layers=36,
    max_position=131072,
    head_dim=64,
    base=150_000.0,
    scaling=SCALING,
    attention=Attention(),
)

NAMES = Names(
    gpt_oss,
    "gpt_oss GptOssForCausalLM GptOssForSequenceClassification GptOssForTokenClassification",
    "GptOssModel",
    verified="run",
)
