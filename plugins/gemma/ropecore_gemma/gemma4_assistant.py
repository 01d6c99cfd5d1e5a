"""Gemma 4's assistants, which draft tokens for it, and attend to its keys and values."""

from ropecore import Names, Wrapper

from .gemma3 import ONLY_Q

gemma4_assistant = Wrapper(language_model="gemma4_text", attention=ONLY_Q)
gemma4_unified_assistant = Wrapper(language_model="gemma4_unified_text", attention=ONLY_Q)

NAMES = [
    Names(gemma4_assistant, "gemma4_assistant Gemma4AssistantForCausalLM", verified="run"),
    Names(
        gemma4_unified_assistant,
        "gemma4_unified_assistant Gemma4UnifiedAssistantForCausalLM",
        verified="run",
    ),
]
