"""LLaVA and its descendants."""

REPLACES = ["ropecore-wrappers"]
