"""Xiaomi's MiMo."""

REPLACES = ["ropecore-layer-types"]
