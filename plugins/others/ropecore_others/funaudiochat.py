"""Fun-Audio-Chat."""

from ropecore import Names, Wrapper

funaudiochat = Wrapper(language_model="qwen2")

NAMES = Names(funaudiochat, "funaudiochat FunAudioChatForConditionalGeneration", verified="run")
