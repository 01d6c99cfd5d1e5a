"""Cohere's Command, Aya Vision and speech models. Cohere Compass has a plugin of its own."""
