"""SANA's video and world models, which rotate as Wan does."""
