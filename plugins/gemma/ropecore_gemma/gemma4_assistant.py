"""Gemma 4's assistants, which draft tokens for it."""

from ropecore import Names, Wrapper

gemma4_assistant = Wrapper(language_model="gemma4_text")
gemma4_unified_assistant = Wrapper(language_model="gemma4_unified_text")

NAMES = [
    Names(gemma4_assistant, "gemma4_assistant Gemma4AssistantForCausalLM", verified="run"),
    Names(
        gemma4_unified_assistant,
        "gemma4_unified_assistant Gemma4UnifiedAssistantForCausalLM",
        verified="run",
    ),
]
