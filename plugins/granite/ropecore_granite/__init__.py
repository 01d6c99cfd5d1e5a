"""Granite: dense, MoE and hybrid, with sliding windows, speech or vision."""

REPLACES = ["ropecore-layer-types", "ropecore-table", "ropecore-wrappers"]
