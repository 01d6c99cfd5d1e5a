"""scripts/generate_plugins.py."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "generate_plugins.py"
ACME = """
from ropecore import GridModel, Names, Refusal, TextModel
acme = TextModel()
seeing = GridModel(text=acme, image_token_id=1, video_token_id=2)
learned = Refusal(reason="its angles are learned.")
NAMES = [
    Names(acme, "acme AcmeModel", verified="run"),
    Names(acme, "AcmeDraft", "AcmeEagle"),
    Names(acme, "dim-n_heads", group="format"),
    Names(seeing, "acme_vl"),
    Names(learned, "acme2"),
]
"""
TOWER = """
from ropecore import Names
def rope_config(config): ...
def axial_input_positions(inputs): ...
NAMES = Names(__name__, "acme_vl.vision", verified="run")
"""


def generate(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "plugins" / "acme" / "ropecore_acme"
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text('"""The "Acme" models."""')
    (folder / "text.py").write_text(ACME)
    (folder / "vision.py").write_text(TOWER)
    return folder


def test_the_generated_files_are_current():
    done = generate("--check")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_new_distribution_gets_its_entry_points_and_its_rows(package, tmp_path):
    manifest = package.parent / "pyproject.toml"
    assert generate("--root", tmp_path, "--check").returncode == 1 and not manifest.exists()
    assert generate("--root", tmp_path).returncode == 0
    text = "ropecore_acme.text:"
    assert tomllib.loads(manifest.read_text())["project"]["entry-points"] == {
        "ropecore.rope": dict.fromkeys(
            ["acme", "AcmeModel", "AcmeDraft", "AcmeEagle"], text + "acme"
        ),
        "ropecore.mrope": {"acme_vl": text + "seeing"},
        "ropecore.axial": {"acme_vl.vision": "ropecore_acme.vision"},
        "ropecore.format": {"dim-n_heads": text + "acme"},
        "ropecore.unsupported": {"acme2": text + "learned"},
    }
    assert '"ropecore-acme"' in (package.parent / "tests" / "test_conformance.py").read_text()
    index = (tmp_path / "docs" / "model-index.md").read_text()
    assert "2 model types, 3 architecture names and 1 parts" in index
    assert "Of the 5 rows, 2 were compared" in index and "and 3 were written" in index
    rows = [line.split("`")[1] for line in index.splitlines() if line.startswith("| `")]
    assert rows == ["acme", "acme_vl", "acme_vl.vision", "AcmeDraft", "AcmeEagle", "acme2", "dim"]

    manifest.write_text("<<<<<<< a conflict")
    (package.parent / "README.md").write_text("By hand.")
    assert generate("--root", tmp_path).stdout == "wrote plugins/acme/pyproject.toml\n"


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ('Names(other, "AcmeDraft")', "AcmeDraft is declared in"),
        ('Names(TextModel(), "x")', "assign the hooks of x to a name"),
        ('Names(other, "x,y")', "cannot be an entry point's name"),
        ('Names(other, "x", verified="yes")', "unknown group or `verified`"),
        ('Names(other, "a-b", group="format")', "need an ordinary name too"),
    ],
)
def test_a_wrong_declaration_is_named_and_nothing_is_written(names, message, package, tmp_path):
    source = f"from ropecore import Names, TextModel\nother = TextModel()\nNAMES = {names}"
    (package / "other.py").write_text(source)
    done = generate("--root", tmp_path)
    assert done.returncode == 2 and message in done.stderr and "other.py" in done.stderr
    assert [path.name for path in package.parent.iterdir()] == [package.name]


def test_a_readme_ends_with_what_the_vectors_leave_unproven(package, tmp_path):
    (readme := package.parent / "README.md").write_text("By hand.\n")
    (package / "vectors").mkdir()
    gaps = [{"architecture": "acme", "what": what, "why": "no code"} for what in ("base", "scale")]
    (package / "vectors" / "text.json").write_text(json.dumps({"unproven": gaps}))
    generate("--root", tmp_path)
    assert readme.read_text().startswith("By hand.\n\n## Unproven\n")
    assert readme.read_text().endswith("\n- `acme`, `base`, `scale`: no code\n")
    (package / "vectors" / "text.json").write_text("{}")
    generate("--root", tmp_path)
    assert readme.read_text() == "By hand.\n"
