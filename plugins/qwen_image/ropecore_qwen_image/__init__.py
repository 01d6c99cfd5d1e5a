"""Qwen-Image, and the models that centre their images on 0 as it does."""
