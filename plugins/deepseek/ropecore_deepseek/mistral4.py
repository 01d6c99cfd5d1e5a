"""Mistral 4."""

from ropecore import Names

from .latent import Latent

mistral4 = Latent(
    layers=36,
    max_position=1048576,
    pairing=None,
    defaults={
        "rope_parameters": {
            "rope_type": "yarn",
            "factor": 128.0,
            "original_max_position_embeddings": 8192,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
        }
    },
    unrelated_keys=("llama_4_scaling_beta",),  # It scales queries by position.
    whole_head=128,
)

NAMES = Names(
    mistral4,
    "mistral4 Mistral4Model Mistral4ForCausalLM Mistral4ForSequenceClassification",
    "Mistral4ForTokenClassification",
    verified="run",
)
