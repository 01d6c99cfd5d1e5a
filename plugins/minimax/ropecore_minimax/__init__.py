"""MiniMax."""

REPLACES = ["ropecore-table", "ropecore-wrappers"]
