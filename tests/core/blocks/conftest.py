import pytest

import ropecore
from ropecore.plugin_system import resolver


@pytest.fixture
def load_with(monkeypatch):
    """Loads a config with a block as its plugin."""
    monkeypatch.setattr(resolver, "registered", {})

    def load(block, **config):
        ropecore.registry.register(block, "acme")
        return ropecore.load({"model_type": "acme", **config})

    return load
