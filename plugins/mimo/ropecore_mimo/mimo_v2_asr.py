"""MiMo-V2 ASR, whose language model is the first MiMo's."""

from ropecore import Names, Wrapper

mimo_v2_asr = Wrapper(language_model="mimo", fixed=True)

NAMES = Names(mimo_v2_asr, "MiMoV2ASRForCausalLM", verified="run")
