"""Ideogram's image models."""
