"""Stable Audio. One axis counts the tokens, in half pairs."""
