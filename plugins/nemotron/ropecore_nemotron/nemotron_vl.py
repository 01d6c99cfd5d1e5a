"""Llama Nemotron VL, with its embedding and reranking models."""

from ropecore import Names, Wrapper

nemotron_vl = Wrapper(keys=["llm_config", "text_config"])

NAMES = Names(
    nemotron_vl,
    "Llama_Nemotron_Nano_VL LlamaNemotronVLModel LlamaNemotronVLForSequenceClassification",
    verified="run",
)
