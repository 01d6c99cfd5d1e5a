"""VideoLLaMA 3."""

from ropecore import Names, Wrapper

video_llama_3 = Wrapper(language_model="qwen2")

NAMES = Names(
    video_llama_3,
    "video_llama_3 VideoLlama3ForConditionalGeneration VideoLlama3Model",
    verified="run",
)
