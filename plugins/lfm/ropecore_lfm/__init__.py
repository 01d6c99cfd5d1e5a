"""Liquid's LFM models. Their convolution layers have no rotary."""

REPLACES = ["ropecore-layer-types", "ropecore-table", "ropecore-wrappers"]
