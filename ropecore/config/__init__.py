"""Reads any spelling of a config into typed values."""
