"""Moonshot's Kimi."""
