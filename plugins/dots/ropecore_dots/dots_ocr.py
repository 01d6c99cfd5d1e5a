"""dots.ocr, whose config is a Qwen2's with a `vision_config` added."""

from ropecore import Config, Names, RopeLayout, Wrapper, hookimpl, rope_block, text_config

MODEL = Wrapper(language_model="qwen2", fixed=True)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    rope_block(text_config(config)).number("rope_theta")  # vLLM's default is not Qwen2's.
    return MODEL.rope_config(config)


NAMES = Names(__name__, "dots_ocr DotsOCRForCausalLM", verified="run")
