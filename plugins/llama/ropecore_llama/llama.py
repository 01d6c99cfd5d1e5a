"""Llama 2 and 3."""

from ropecore import Attention, Names, TextModel

llama = TextModel(hidden_size=4096, heads=32, layers=32, max_position=2048, attention=Attention())

NAMES = [
    Names(
        llama,
        "llama LlamaForCausalLM LlamaForQuestionAnswering LlamaForSequenceClassification",
        "LlamaForTokenClassification LlamaModel LLaMAForCausalLM",
        verified="run",
    ),
    Names(
        llama,
        "llama_bidirec LlamaBidirectionalModel LlamaBidirectionalForSequenceClassification",
        "LlamaEmbeddingModel LlamaForClassification TorchNativeLlamaForCausalLM",
        "LlamaForSequenceClassificationWithNormal_Weights",
        verified="run",
    ),
]
