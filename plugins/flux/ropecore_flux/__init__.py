"""FLUX, and the image models that took over its attention."""
