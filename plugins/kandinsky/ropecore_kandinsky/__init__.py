"""Kandinsky 5 and 6. Each kind of token has its own blocks, and so its own named spec."""
