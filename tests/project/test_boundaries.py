"""The core names no model, and plugins use only its public names. `make lint` checks the hosts."""

import ast
import itertools
import re
import tomllib
from pathlib import Path

import pytest

import ropecore

ROOT = Path(__file__).parents[2]
PLUGIN_SOURCES = sorted(ROOT.glob("plugins/*/ropecore_*/**/*.py"))
# Words that stand in some model's name, but name no model where the core uses them.
NOT_MODELS = {"llama3"}  # the name that configs give a scaling
PLAIN_WORDS = {"diffusion", "drafts", "embedding", "fast", "got", "intern", "multi", "new", "open"}
PLAIN_WORDS |= {"ops", "others", "seed", "stable", "step", "video"}
STEM = r"[A-Za-z]*?(?=For[A-Z]|Model|Transformer|[^A-Za-z]|$)"  # Grok, of Grok1ForCausalLM


def words_of(text):
    """Each identifier, and its parts between underscores, digits and CamelCase humps."""
    identifiers = {word for word in re.findall(r"[A-Za-z]\w*", text) if word not in NOT_MODELS}
    words = set(identifiers)
    for identifier in identifiers:
        words.update(re.findall("[A-Za-z]+", identifier))
        humps = re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", identifier)
        words.update(humps, map("".join, itertools.pairwise(humps)))  # as in DeepSeek
    return {word.lower() for word in words}


def model_names():
    """Every served name, the word that starts it, and each plugin's family word."""
    names = set()
    for manifest in ROOT.glob("plugins/*/pyproject.toml"):
        groups = tomllib.loads(manifest.read_text())["project"]["entry-points"]
        for group in groups.keys() - {"ropecore.format"}:
            names.update(name.lower() for name in groups[group])
            names.update(re.match(STEM, name)[0].lower() for name in groups[group])
        names.add(re.match("[a-z]*", manifest.parent.name)[0])
    return {name for name in names if len(name) > 2} - PLAIN_WORDS


def models_named(folder, names):
    """The models that each file under `folder` names, in its text or its path."""
    files = [p for p in folder.rglob("*") if p.is_file() and p.suffix not in (".so", ".pyc")]
    paths = {path.relative_to(folder).as_posix(): path for path in files}
    found = {key: words_of(f"{key} {path.read_text()}") & names for key, path in paths.items()}
    return {key: words for key, words in found.items() if words}


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ("if is_qwen2_vl:  # as GLM does", {"qwen", "glm"}),
        ("class FastLlamaRotary: ...", {"llama"}),
        ("isDeepSeekLike = HFGemmaConfig", {"deepseek", "gemma"}),
    ],
)
def test_the_scan_sees_a_model_in_each_of_two_files_of_one_name(text, models, tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "same.py").write_text(text)
    assert models_named(tmp_path, model_names()) == {"a/same.py": models, "b/same.py": models}


def test_the_core_names_no_model():
    assert models_named(ROOT / "ropecore", model_names()) == {}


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
