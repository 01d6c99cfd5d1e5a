"""Xiaomi's MiMo."""
