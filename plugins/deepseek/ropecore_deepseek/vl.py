"""DeepSeek-VL, whose language model is a Llama."""

from ropecore import Names, Wrapper

deepseek_vl = Wrapper(language_model="llama")
deepseek_vl_hybrid = Wrapper(language_model="llama")

NAMES = [
    Names(
        deepseek_vl,
        "deepseek_vl DeepseekVLForConditionalGeneration DeepseekVLModel",
        verified="run",
    ),
    Names(
        deepseek_vl_hybrid,
        "deepseek_vl_hybrid DeepseekVLHybridForConditionalGeneration DeepseekVLHybridModel",
        verified="run",
    ),
]
