"""MOSS-Audio."""

from ropecore import Names, Wrapper

moss_audio = Wrapper(language_model="qwen3", keys=["language_config"], fixed=True)

NAMES = Names(moss_audio, "moss_audio MossAudioModel", verified="run")
