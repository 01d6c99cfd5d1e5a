"""Finds plugins, resolves a name to one of them, and calls its hooks."""
