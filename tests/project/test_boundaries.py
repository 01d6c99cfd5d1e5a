"""The core names no model, and plugins use only its public names."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

import ropecore

ROOT = Path(__file__).parents[2]
PLUGIN_SOURCES = sorted(ROOT.glob("plugins/*/ropecore_*/**/*.py"))
# "llama3" is the name that configs give a scaling. The others are plain words as well as models.
NOT_MODELS = {"llama3"}
PLAIN_WORDS = {"embedding", "fast", "got", "open", "seed", "step", "video"}


def model_names():
    """Every entry-point name, and the family word that starts each model type."""
    names = set()
    for manifest in ROOT.glob("plugins/*/pyproject.toml"):
        for group in tomllib.loads(manifest.read_text())["project"]["entry-points"].values():
            names.update(name.lower() for name in group)
            names.update(re.match("[a-z]*", name)[0] for name in group)
    return {name for name in names if len(name) > 2} - PLAIN_WORDS


def models_named(text, names):
    words = set(re.findall(r"[a-z][a-z0-9_]*", text.lower())) - NOT_MODELS
    parts = {part for word in words for part in re.findall("[a-z]+", word)}
    return (words | parts) & names


def test_the_core_names_no_model():
    names = model_names()
    assert models_named("if is_qwen2_vl:  # as GLM does", names) == {"qwen", "glm"}
    files = [p for p in (ROOT / "ropecore").rglob("*") if p.is_file()]
    sources = [path for path in files if path.suffix not in (".so", ".pyc")]
    found = {path.name: models_named(path.read_text(), names) for path in sources}
    assert {name: words for name, words in found.items() if words} == {}


def violations(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (a.name for a in node.names if re.match(r"ropecore[._]", a.name))
        elif isinstance(node, ast.ImportFrom) and not node.level:
            if node.module == "ropecore":
                yield from (a.name for a in node.names if a.name not in ropecore.__all__)
            elif node.module.startswith(("ropecore", "transformers")):
                yield node.module
        elif isinstance(node, ast.Attribute) and re.match(r"_[a-z]", node.attr):
            is_own = getattr(node.value, "id", "") in ("self", "cls")
            if not is_own and not hasattr(ropecore.GridRule, node.attr):  # named tuples' methods
                yield node.attr


@pytest.mark.parametrize(
    "line",
    ["import ropecore.spec", "from ropecore_x import y", "from ropecore import spec", "c._data"],
)
def test_the_scan_sees_private_use(line):
    assert list(violations(line))


def test_plugins_use_only_public_names():
    found = {str(path): list(violations(path.read_text())) for path in PLUGIN_SOURCES}
    assert found and {path: names for path, names in found.items() if names} == {}


def test_every_plugin_is_complete_and_tested_through_the_kit():
    for manifest in ROOT.glob("plugins/*/pyproject.toml"):
        name = tomllib.loads(manifest.read_text())["project"]["name"]
        assert (manifest.parent / "README.md").exists()
        test = (manifest.parent / "tests" / "test_conformance.py").read_text()
        assert f'conformance_tests("{name}"' in test


def test_every_public_name_resolves():
    assert all(getattr(ropecore, name) for name in ropecore.__all__)
    assert not hasattr(ropecore, "no_such_name")
