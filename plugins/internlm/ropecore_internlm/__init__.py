"""InternLM and InternVL."""

REPLACES = ["ropecore-table", "ropecore-wrappers"]
