"""Audio generators. Each has one axis, which counts the tokens, in half pairs."""
