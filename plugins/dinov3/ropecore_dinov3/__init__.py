"""DINOv3, and the vision models that rotate as it does."""
