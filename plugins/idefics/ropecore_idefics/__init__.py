"""Idefics and SmolVLM."""

REPLACES = ["ropecore-table", "ropecore-wrappers"]
