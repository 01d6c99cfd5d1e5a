"""Models that have no relatives here, each in a module of its own."""
