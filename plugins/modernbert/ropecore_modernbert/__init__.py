"""ModernBERT, UltraBERT, and the vision models that are built on them."""

REPLACES = ["ropecore-layer-types", "ropecore-wrappers"]
