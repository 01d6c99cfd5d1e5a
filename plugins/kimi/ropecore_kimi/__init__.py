"""Moonshot's Kimi. Kimi K2 is a DeepSeek V3: see deepseek."""

REPLACES = ["ropecore-wrappers"]
