"""Models that wrap a language model and give it positions on one axis. See `models`."""
