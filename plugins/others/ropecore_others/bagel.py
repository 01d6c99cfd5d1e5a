"""BAGEL, as vLLM serves it: positions count the tokens.

BAGEL's own code gives all the tokens of an image one position. Pass such positions yourself.
"""

from ropecore import Attention, Names, Wrapper

STEP = Attention(norm="rms", switch=("qk_norm", False))
bagel = Wrapper(language_model="qwen2", fixed=True, keys=["llm_config"], attention=STEP)

NAMES = Names(bagel, "bagel BagelForConditionalGeneration", verified="run")
