"""From a prompt to its positions: what plugins see, what they build with, and batching."""
