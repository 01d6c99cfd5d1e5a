"""Ovis."""
