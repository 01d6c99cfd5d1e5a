"""EXAONE."""

REPLACES = ["ropecore-nope", "ropecore-table", "ropecore-wrappers"]
