"""Building blocks for plugins: the rules that many models share, as objects that have hooks."""
