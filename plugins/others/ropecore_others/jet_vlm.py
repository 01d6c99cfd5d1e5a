"""Jet-VLM."""

from ropecore import Names, Wrapper

jet_vlm = Wrapper(language_model="jet_nemotron", fixed=True)

NAMES = Names(jet_vlm, "jet_vlm JetVLMForConditionalGeneration", verified="run")
