"""Janus, whose language model is a Llama."""

from ropecore import Names, Wrapper

janus = Wrapper(language_model="llama")

NAMES = Names(janus, "janus JanusForConditionalGeneration JanusModel", verified="run")
