"""The towers of GLM-V and GLM-OCR: patches in merge blocks, and the whole head in half pairs."""

from dataclasses import replace

from ropecore import Attention, Names, VisionTower

glm4v = VisionTower(hidden_size=1536, heads=12, layers=24, merge=2, attention=Attention())
glm46v = replace(glm4v, model_types=("glm4v_vision", "glm4v_moe_vision"))
glm_ocr = replace(glm4v, hidden_size=1024, heads=16, attention=Attention(norm="rms", eps=1e-5))

NAMES = [
    Names(
        glm4v,
        "glm4v.vision glm4v_moe.vision Glm4vForConditionalGeneration.vision Glm4vModel.vision",
        "Glm4vMoeForConditionalGeneration.vision Glm4vMoeModel.vision glm4v_vision",
        "glm4v_moe_vision",
        verified="run",
    ),
    Names(
        glm46v,
        "glm46v.vision glmga.vision Glm46VForConditionalGeneration.vision Glm46VModel.vision",
        verified="run",
    ),
    Names(
        glm_ocr,
        "glm_ocr.vision GlmOcrForConditionalGeneration.vision GlmOcrModel.vision glm_ocr_vision",
        verified="run",
    ),
]
