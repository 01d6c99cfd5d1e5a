"""Sarashina2-Vision."""

from ropecore import Names, Wrapper

sarashina2_vision = Wrapper(language_model="llama", fixed=True)

NAMES = Names(sarashina2_vision, "Sarashina2VisionForCausalLM", verified="run")
