"""Meta's Perception Encoder and Perception LM."""

REPLACES = ["ropecore-wrappers"]
