"""InternVL, as transformers saves it, and as its remote code does."""

from ropecore import Names, Wrapper

internvl = Wrapper(language_model="qwen2")
internvl_chat = Wrapper(keys=["llm_config"])

NAMES = [
    Names(internvl, "internvl InternVLForConditionalGeneration InternVLModel", verified="run"),
    Names(internvl_chat, "internvl_chat InternVLChatModel", verified="read"),
    Names(internvl_chat, "H2OVLChatModel NVLM_D SkyworkR1VChatModel", verified="run"),
]
