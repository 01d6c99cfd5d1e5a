"""GPT-NeoX, and the Pythia models."""

REPLACES = ["ropecore-table"]
