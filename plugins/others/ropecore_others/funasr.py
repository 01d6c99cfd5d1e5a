"""Fun-ASR as vLLM serves it, with Qwen3's keys at the top of its config."""

from ropecore import Names, Wrapper

funasr = Wrapper(language_model="qwen3", fixed=True)

NAMES = Names(funasr, "FunASRForConditionalGeneration", verified="run")
