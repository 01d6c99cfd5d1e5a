"""JoyImage."""
