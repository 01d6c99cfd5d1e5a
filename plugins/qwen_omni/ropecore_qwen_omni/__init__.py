"""Qwen2.5-Omni and Qwen3-Omni: a thinker that reads the prompt, and a talker that speaks."""

from .qwen2_5 import Qwen25Talker, Qwen25Thinker
from .qwen3 import Qwen3CodePredictor, Qwen3Talker, Qwen3Thinker

qwen2_5_thinker = Qwen25Thinker()
qwen2_5_talker = Qwen25Talker()
qwen3_thinker = Qwen3Thinker()
qwen3_talker = Qwen3Talker()
qwen3_code_predictor = Qwen3CodePredictor()
