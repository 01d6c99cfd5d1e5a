"""dots.ocr, whose config is a Qwen2's with a `vision_config` added."""

from ropecore import Names, Wrapper

dots_ocr = Wrapper(language_model="qwen2", fixed=True)

NAMES = Names(dots_ocr, "dots_ocr DotsOCRForCausalLM", verified="run")
