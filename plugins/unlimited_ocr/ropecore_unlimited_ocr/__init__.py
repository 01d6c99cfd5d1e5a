"""Unlimited-OCR, and its second version, which places tokens by page."""

REPLACES = ["ropecore-table", "ropecore-wrappers"]
