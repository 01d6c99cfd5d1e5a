"""Photoroom's PRX."""
