"""Muse Glimmer and Muse Spark."""

REPLACES = ["ropecore-nope", "ropecore-table"]
