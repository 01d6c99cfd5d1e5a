"""Every run compares the plugins with their vectors. The checks that take longer are slow tests."""

import pytest

# Each loads every sample several times over. "vectors" searches the samples for gaps.
SLOW = {
    f"test_conformance[{name}]" for name in ("vectors", "deterministic", "round_trip", "scaling")
}


def pytest_itemcollected(item):
    if item.name in SLOW:
        item.add_marker(pytest.mark.slow)
