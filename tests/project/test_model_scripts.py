"""scripts/check_table.py and scripts/list_models.py."""

import dataclasses
import runpy
from pathlib import Path

import pytest
from support.differential import needs_transformers

from ropecore import registry
from ropecore.plugin_system import resolver

SCRIPTS = Path(__file__).parents[2] / "scripts"
MARKS = "<!-- generated: start -->\nold\n<!-- generated: end -->"


def run(script, *arguments):
    return runpy.run_path(str(SCRIPTS / script))["main"]([str(a) for a in arguments])


def test_the_list_replaces_only_its_own_part(tmp_path):
    page = tmp_path / "models.md"
    page.write_text(f"above\n{MARKS}\nbelow\n")
    assert run("list_models.py", page, "--check") == 1
    assert "\nold\n" in page.read_text()
    assert run("list_models.py", page) == run("list_models.py", page, "--check") == 0
    first, *lines, last = page.read_text(encoding="utf-8").splitlines()
    assert (first, last) == ("above", "below") and "old" not in lines
    assert any("[table]" in line and "one axis" in line and "`llama`" in line for line in lines)
    assert any("M-RoPE" in line and "`qwen2_vl`" in line for line in lines)
    assert any(line.startswith("| `colqwen2` |") and "one axis" in line for line in lines)


def test_the_list_needs_its_marks(tmp_path, capsys):
    page = tmp_path / "models.md"
    page.write_text("no marks\n")
    with pytest.raises(SystemExit):
        run("list_models.py", page)
    assert "needs the line" in capsys.readouterr().err
    assert page.read_text() == "no marks\n"


@needs_transformers
def test_the_check_passes_served_refused_and_rotary_free_types():
    assert run("check_table.py", "llama", "llava", "colqwen2", "bert", "pixtral") == 0


@needs_transformers
def test_the_check_finds_a_wrong_default(capsys):
    row = resolver.plugin_for("cohere").implementation
    registry.register(dataclasses.replace(row, base=10_000.0), "cohere")
    try:
        assert run("check_table.py", "cohere") == 1
    finally:
        registry.unregister("cohere")
    assert "cohere: its default specs" in capsys.readouterr().out


@needs_transformers
def test_the_check_finds_a_new_model_type(capsys, monkeypatch):
    from transformers import CONFIG_MAPPING, LlamaConfig

    class NovelConfig(LlamaConfig):
        model_type = "novel"

    monkeypatch.setitem(CONFIG_MAPPING._extra_content, "novel", NovelConfig)
    assert run("check_table.py", "novel") == 1
    assert "novel: has rotary, and no plugin claims it" in capsys.readouterr().out
