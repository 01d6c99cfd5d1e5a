"""Bridges to the programs that host models. They use only the core's public names."""
