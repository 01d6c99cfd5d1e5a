"""StepFun's Step models."""

REPLACES = ["ropecore-layer-types"]
