"""MiMo-V2 Omni, whose config is a MiMo-V2's with the towers' sections added."""

from ropecore import Names, Wrapper

mimo_v2_omni = Wrapper(language_model="mimo_v2", fixed=True)

NAMES = Names(mimo_v2_omni, "MiMoV2OmniForCausalLM", verified="run")
