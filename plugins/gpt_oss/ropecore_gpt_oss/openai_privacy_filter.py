"""OpenAI's privacy filter: gpt-oss's scaling, on adjacent pairs."""

from ropecore import Attention, Names, TextModel

from .gpt_oss import SCALING

openai_privacy_filter = TextModel(
    hidden_size=640,
    heads=14,
    layers=8,
    max_position=131072,
    head_dim=64,
    pairing="adjacent",
    base=150_000.0,
    scaling=SCALING,
    attention=Attention(),
)

NAMES = Names(
    openai_privacy_filter,
    "openai_privacy_filter OpenAIPrivacyFilterForTokenClassification OpenAIPrivacyFilterModel",
    verified="run",
)
