"""scripts/check_defaults.py."""

import dataclasses
import runpy
from pathlib import Path

from support.differential import needs_transformers

from ropecore import registry
from ropecore.plugin_system import resolver

SCRIPTS = Path(__file__).parents[2] / "scripts"


def run(script, *arguments):
    return runpy.run_path(str(SCRIPTS / script))["main"]([str(a) for a in arguments])


@needs_transformers
def test_the_check_passes_served_refused_and_rotary_free_types():
    assert run("check_defaults.py", "llama", "llava", "colqwen2", "bert", "pixtral") == 0


@needs_transformers
def test_the_check_finds_a_wrong_default(capsys):
    row = resolver.plugin_for("cohere").implementation
    registry.register(dataclasses.replace(row, base=10_000.0), "cohere")
    try:
        assert run("check_defaults.py", "cohere") == 1
    finally:
        registry.unregister("cohere")
    assert "cohere: its default specs" in capsys.readouterr().out


@needs_transformers
def test_the_check_finds_a_new_model_type(capsys, monkeypatch):
    from transformers import CONFIG_MAPPING, LlamaConfig

    class NovelConfig(LlamaConfig):
        model_type = "novel"

    monkeypatch.setitem(CONFIG_MAPPING._extra_content, "novel", NovelConfig)
    assert run("check_defaults.py", "novel") == 1
    assert "novel: has rotary, and no plugin claims it" in capsys.readouterr().out
