"""The conformance kit: named checks that prove a plugin against its frozen vectors."""

from ropecore.testing.checks import CheckResult, check_plugin, conformance_tests

__all__ = ["CheckResult", "check_plugin", "conformance_tests"]
