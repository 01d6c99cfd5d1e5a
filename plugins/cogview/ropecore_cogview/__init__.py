"""CogView."""
