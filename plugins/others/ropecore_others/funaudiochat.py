"""Fun-Audio-Chat. Its `text_config` must name its type, since vLLM has two defaults for it."""

from ropecore import Names, Wrapper

funaudiochat = Wrapper()

NAMES = Names(funaudiochat, "funaudiochat FunAudioChatForConditionalGeneration", verified="run")
