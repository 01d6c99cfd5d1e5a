import sys

import pytest

from ropecore import registry
from ropecore.plugin_system.hooks import import_plugin


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution on the path: its metadata, and one module of the same name."""
    modules = []

    def write(name, entry_points, source="", version="1.0", requires=()):
        modules.append(module := name.replace("-", "_"))
        (info := tmp_path / f"{module}-{version}.dist-info").mkdir()
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{needs}")
        (info / "entry_points.txt").write_text(entry_points)
        (tmp_path / f"{module}.py").write_text(source)
        registry.refresh()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("ROPECORE_PLUGINS", raising=False)
    yield write
    for module in modules:
        sys.modules.pop(module, None)
    import_plugin.cache_clear()
    monkeypatch.undo()
    registry.refresh()
