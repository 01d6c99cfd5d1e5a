"""OLMo, OLMoE and Molmo."""

REPLACES = ["ropecore-layer-types", "ropecore-table", "ropecore-wrappers"]
