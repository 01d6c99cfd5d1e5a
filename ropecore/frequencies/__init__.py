"""From a config's values to specs, in float64."""
