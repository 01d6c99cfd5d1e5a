"""Janus and the first DeepSeek-VL, as they were released."""

from ropecore import Names, Wrapper

multi_modality = Wrapper(language_model="llama", fixed=True, keys=["language_config"])

NAMES = Names(multi_modality, "multi_modality MultiModalityCausalLM", verified="run")
