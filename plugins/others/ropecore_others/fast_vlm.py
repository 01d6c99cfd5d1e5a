"""FastVLM."""

from ropecore import Names, Wrapper

fast_vlm = Wrapper(
    language_model="qwen2",
    absent={"hidden_size": 3584, "num_attention_heads": 28, "num_hidden_layers": 28},
)

NAMES = Names(fast_vlm, "fast_vlm FastVlmForConditionalGeneration FastVlmModel", verified="run")
