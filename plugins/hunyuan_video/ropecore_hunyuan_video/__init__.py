"""HunyuanVideo, and the models that put text after the video as it does."""
