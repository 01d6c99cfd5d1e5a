"""Bria's image models."""
