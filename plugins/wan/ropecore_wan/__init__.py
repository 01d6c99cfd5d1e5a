"""Wan, and the video models that took over its attention."""
