"""Falcon."""

REPLACES = ["ropecore-table"]
