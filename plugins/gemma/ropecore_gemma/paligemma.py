"""PaliGemma and ColPali.

Their code counts positions from 1, and `positions` from 0. Attention sees only differences, but add
1 before sharing a KV cache with transformers.
"""

from ropecore import Names, Wrapper

paligemma = Wrapper(
    language_model="gemma",
    absent={"hidden_size": 2048, "num_attention_heads": 8, "num_hidden_layers": 18},
)
colpali = Wrapper(language_model="paligemma", keys=["vlm_config"])

NAMES = [
    Names(paligemma, "paligemma PaliGemmaForConditionalGeneration PaliGemmaModel", verified="run"),
    Names(colpali, "colpali ColPaliForRetrieval", verified="run"),
]
