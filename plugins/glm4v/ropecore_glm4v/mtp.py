"""GLM-OCR's MTP head, which has its target's layers and positions."""

from ropecore import Config, Names, RopeLayout, hookimpl, text_config

from . import OCR, GlmVision, glm_ocr


class Head(GlmVision):
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        config.ignore("model_type")  # It is the target's.
        text = text_config(config)
        count = text.integer("num_nextn_predict_layers", default=1, minimum=0, maximum=64)
        return OCR.rope_config(text.with_values(num_hidden_layers=count or 1))


mtp = Head(glm_ocr.token_ids)

NAMES = Names(mtp, "GlmOcrMTPModel GlmOcrForConditionalGenerationNextN", verified="run")
