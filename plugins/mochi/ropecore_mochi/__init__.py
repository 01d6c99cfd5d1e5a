"""Mochi, whose angles are learned."""
