"""Qwen2.5-Omni and Qwen3-Omni: a thinker that reads the prompt, and a talker that speaks."""

from ropecore import Names

from .qwen2_5 import Qwen25Talker, Qwen25Thinker
from .qwen3 import Qwen3CodePredictor, Qwen3Talker, Qwen3Thinker

qwen2_5_thinker = Qwen25Thinker()
qwen2_5_talker = Qwen25Talker()
qwen3_thinker = Qwen3Thinker()
qwen3_talker = Qwen3Talker()
qwen3_code_predictor = Qwen3CodePredictor()


NAMES = [
    Names(
        qwen2_5_thinker,
        "qwen2_5_omni qwen2_5_omni_thinker qwen2_5_omni_text Qwen2_5OmniModel",
        "Qwen2_5OmniForConditionalGeneration Qwen2_5OmniThinkerModel Qwen2_5OmniThinkerTextModel",
        "Qwen2_5OmniThinkerForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen2_5_talker,
        "qwen2_5_omni_talker Qwen2_5OmniTalkerModel Qwen2_5OmniTalkerForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen3_thinker,
        "qwen3_omni_moe qwen3_omni_moe_thinker qwen3_omni_moe_text",
        "Qwen3OmniMoeForConditionalGeneration Qwen3OmniMoeThinkerModel",
        "Qwen3OmniMoeThinkerTextModel Qwen3OmniMoeThinkerForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen3_talker,
        "qwen3_omni_moe_talker qwen3_omni_moe_talker_text Qwen3OmniMoeTalkerModel",
        "Qwen3OmniMoeTalkerForConditionalGeneration",
        verified="run",
    ),
    Names(
        qwen3_code_predictor,
        "qwen3_omni_moe_talker_code_predictor Qwen3OmniMoeTalkerCodePredictorModel",
        "Qwen3OmniMoeTalkerCodePredictorModelForConditionalGeneration",
        verified="run",
    ),
    Names(qwen3_thinker, "ClefOmniForJointSchema", verified="run"),
]
