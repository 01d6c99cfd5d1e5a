"""rednote's dots models."""
