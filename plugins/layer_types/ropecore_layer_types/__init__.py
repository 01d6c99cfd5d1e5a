"""Models whose rotation differs from layer to layer. Most are rows of `table`."""
