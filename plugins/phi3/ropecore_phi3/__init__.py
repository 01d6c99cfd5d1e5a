"""Phi-1 to Phi-4."""
