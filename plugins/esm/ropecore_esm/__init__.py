"""The ESM protein models."""
