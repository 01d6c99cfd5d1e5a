"""Z-Image, and its ControlNet."""
