"""CogVideoX, and the video models that fit each frame into a base size as it does."""
