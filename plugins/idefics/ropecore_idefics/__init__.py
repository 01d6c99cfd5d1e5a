"""Idefics 1 to 3."""
