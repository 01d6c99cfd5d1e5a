"""Lumina's image models."""
