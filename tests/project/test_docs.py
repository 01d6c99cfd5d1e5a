"""The docs' examples run, and their links lead somewhere."""

import inspect
import re
from pathlib import Path

import pytest

import ropecore
from ropecore.plugin_system import resolver

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")])
EXAMPLE = re.compile(r"(<!-- not run: .+ -->\n+)?```python\n((?s:.*?))```")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text()], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resolver, "registered", {})
    text, namespace = page.read_text(), {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        code = compile("\n" * text.count("\n", 0, example.start(2)) + example[2], page, "exec")
        if not example[1]:
            exec(code, namespace)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in ROOT.glob("docs/*.md") if name(page) not in readme] == []


REFERENCE = (ROOT / "docs" / "api.md").read_text()
# The core builds these, and users only receive them.
RECEIVED = {"AxialInputs", "Config", "Model", "Prompt", "SupportsMRoPE", "hookimpl", "Pairing"}


def test_the_reference_has_every_public_name():
    assert [name for name in ropecore.__all__ if not re.search(rf"`@?{name}\b", REFERENCE)] == []


def callables():
    public = {name: getattr(ropecore, name) for name in set(ropecore.__all__) - RECEIVED}
    for name, value in sorted(public.items()):
        if callable(value) and not (isinstance(value, type) and issubclass(value, Exception)):
            yield name, value
    for owner in (ropecore.Model, ropecore.Rotary, ropecore.Positions, ropecore.registry):
        for name in getattr(owner, "__all__", vars(owner)):
            if inspect.isfunction(value := getattr(owner, name)) and not name.startswith(
                ("_", "ex")
            ):
                yield name, value


@pytest.mark.parametrize(("name", "function"), list(callables()))
def test_the_reference_gives_each_signature_in_full(name, function):
    parameters = [each for each in inspect.signature(function).parameters if each != "self"]
    written = re.findall(rf"`{name}\(([^`]*)\)`", REFERENCE)
    without_values = [re.sub(r"=(\(.*?\)|[^,]*)", "", each) for each in written]
    assert parameters in [re.findall(r"\w+", each) for each in without_values]
