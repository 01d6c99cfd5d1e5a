"""Video-LLaVA."""

from ropecore import Names, Wrapper

video_llava = Wrapper(language_model="llama")

NAMES = Names(
    video_llava, "video_llava VideoLlavaForConditionalGeneration VideoLlavaModel", verified="run"
)
