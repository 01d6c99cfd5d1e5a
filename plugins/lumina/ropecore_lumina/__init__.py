"""Lumina, and the image models whose first axis counts text as Lumina 2's does."""
