"""SmolVLM."""

from ropecore import Names, Wrapper

smolvlm = Wrapper(language_model="llama")

NAMES = Names(smolvlm, "smolvlm SmolVLMForConditionalGeneration SmolVLMModel", verified="run")
