"""Ovis."""

REPLACES = ["ropecore-wrappers"]
