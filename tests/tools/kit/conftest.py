import pytest
from support.acme import MODELS

from ropecore import registry
from ropecore.plugin_system import resolver
from ropecore.testing import check_plugin


@pytest.fixture
def acme(monkeypatch):
    """Registers the made-up models. Gives a function that checks one, or a plugin in its place."""
    monkeypatch.setattr(resolver, "registered", {})
    for name, (plugin, *_) in MODELS.items():
        registry.register(plugin, name)

    def check(name, vectors, plugin=None, **options):
        if plugin:
            registry.register(plugin, name)
        return {result.check: result for result in check_plugin(name, vectors=vectors, **options)}

    return check
