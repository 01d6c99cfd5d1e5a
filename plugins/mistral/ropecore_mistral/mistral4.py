"""Mistral 4. Every layer scales its queries by position."""

from ropecore import Attention, LatentModel, Names

mistral4 = LatentModel(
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
            "llama_4_scaling_beta": 0.1,
        }
    },
    whole_head=128,
    query_scale_key="llama_4_scaling_beta",
    type_aliases={"deepseek_yarn": "yarn"},
    query_scale_section="llama_4_scaling",
    attention=Attention(v_norm=True, eps_key=None, nope_head_dim=64),
)

NAMES = Names(
    mistral4,
    "mistral4 Mistral4Model Mistral4ForCausalLM Mistral4ForSequenceClassification",
    "Mistral4ForTokenClassification",
    verified="run",
)
