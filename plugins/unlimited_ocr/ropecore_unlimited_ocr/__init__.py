"""Unlimited-OCR, and its second version, which places tokens by page."""
