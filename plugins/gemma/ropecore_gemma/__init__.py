"""Gemma 1 to 4, and the models that are built on them."""
