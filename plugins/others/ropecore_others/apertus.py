"""Apertus, and Apertus 1.5."""

from ropecore import Attention, Names, TextModel, Wrapper

SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}

apertus = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=65536,
    base=12e6,
    scaling=SCALING,
    attention=Attention(norm="rms", eps=1e-5),
)
apertus1p5_text = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=65536,
    base=12e6,
    scaling=SCALING,
    attention=Attention(norm="rms", eps=1e-5),
)
apertus1p5 = Wrapper(language_model="apertus1p5_text", fixed=True)

NAMES = [
    Names(
        apertus,
        "apertus ApertusForCausalLM ApertusForTokenClassification ApertusModel",
        verified="run",
    ),
    Names(
        apertus1p5_text,
        "apertus1p5_text Apertus1p5TextForCausalLM Apertus1p5TextModel",
        verified="run",
    ),
    Names(
        apertus1p5, "apertus1p5 Apertus1p5ForConditionalGeneration Apertus1p5Model", verified="run"
    ),
]
