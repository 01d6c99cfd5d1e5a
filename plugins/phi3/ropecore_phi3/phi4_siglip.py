"""Phi-4 with a SigLIP tower, whose config is a Phi-3's with a `vision_config` added."""

from ropecore import Names, Wrapper

phi4_siglip = Wrapper(language_model="phi3", fixed=True)

NAMES = Names(phi4_siglip, "Phi4ForCausalLMV")
