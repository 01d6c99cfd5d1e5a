"""Models that depart from the common rotation in one detail each."""
