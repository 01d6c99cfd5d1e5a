"""Llama 2 and 3, and Llama 3.2 Vision. Llama 4 has a plugin of its own."""
