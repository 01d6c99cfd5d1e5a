"""NVIDIA's Nemotron."""

REPLACES = ["ropecore-table"]
