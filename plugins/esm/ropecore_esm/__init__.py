"""The ESM protein models."""

REPLACES = ["ropecore-table", "ropecore-wrappers"]
