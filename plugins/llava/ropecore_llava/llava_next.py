"""LLaVA-NeXT, for images and for video."""

from ropecore import Names, Wrapper

llava_next = Wrapper(language_model="llama")
llava_next_video = Wrapper(language_model="llama")

NAMES = [
    Names(
        llava_next, "llava_next LlavaNextForConditionalGeneration LlavaNextModel", verified="run"
    ),
    Names(
        llava_next_video,
        "llava_next_video LlavaNextVideoForConditionalGeneration LlavaNextVideoModel",
        verified="run",
    ),
]
