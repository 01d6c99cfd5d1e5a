"""Llama 4, in which every fourth layer has no rotary."""
