"""The conformance kit and the command."""
