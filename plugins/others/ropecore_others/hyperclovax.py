"""HyperCLOVA X, with and without vision."""

from ropecore import Attention, Names, TextModel, Wrapper

hyperclovax = TextModel(
    hidden_size=4096,
    heads=32,
    layers=32,
    max_position=2048,
    attention=Attention(scale_key="attention_multiplier"),
)
hyperclovax_vision_v2 = Wrapper(language_model="hyperclovax")

NAMES = [
    Names(hyperclovax, "hyperclovax HyperCLOVAXForCausalLM HyperCLOVAXModel", verified="run"),
    Names(
        hyperclovax_vision_v2,
        "hyperclovax_vision_v2 HyperCLOVAXVisionV2ForConditionalGeneration",
        "HyperCLOVAXVisionV2Model",
        verified="run",
    ),
    Names(hyperclovax_vision_v2, "HCXVisionV2ForCausalLM", verified="run"),
]
