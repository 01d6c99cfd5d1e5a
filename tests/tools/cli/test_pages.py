"""Follows the command-line page and the tutorial, as their readers would."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"
# A block that follows a line such as "Put this in `file`:" is that file.
BLOCK = re.compile(
    r"(?:`([\w./]+)`:\n\n(?:<!--.*?-->\n)?)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE
)


def follow(page, run, monkeypatch):
    """Write the page's files and run its commands, and count them. "..." stands for any output."""
    commands = 0
    for file, language, text in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
        if file:
            Path(file).write_text(text)
        if language != "console":
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            program, *arguments = shlex.split(command)
            commands += 1
            if program == "cd":
                monkeypatch.chdir(*arguments)
                continue
            status, out, err = run(program, arguments)
            assert status == ("FAILED" in shown or "rotate differently" in shown), out + err
            pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", shown)))
            assert re.fullmatch(pattern, out, re.DOTALL), f"{command} printed:\n{out}"
            assert program != "ropecore" or not err
    return commands


def test_the_command_line_page(cli, monkeypatch):
    pytest.importorskip("matplotlib")
    assert follow("cli.md", lambda _, arguments: cli(*arguments), monkeypatch) >= 6


def test_the_guides_vectors_pass(cli):
    (text,) = re.findall(r'(?s)```json\n(\{"format".*?)```', (DOCS / "plugins.md").read_text())
    Path("vectors.json").write_text(text)
    assert cli("check", "qwen2_vl", "--vectors", "vectors.json").status == 0


@pytest.mark.slow
def test_the_plugin_guide(tmp_path, monkeypatch):
    pytest.importorskip("transformers", minversion="5.27")
    # An environment that sees this one's packages, and keeps what is installed to itself.
    home = tmp_path / "env"
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    outer = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    Path(paths["purelib"], "outer.pth").write_text(outer)
    python = Path(paths["scripts"], "python" + Path(sys.executable).suffix * (os.name == "nt"))

    def run(program, arguments):
        module = [] if program == "python" else ["-m", program]
        offline = ["--no-index", "--no-build-isolation", "--no-deps"] if program == "pip" else []
        command = [python, *module, *arguments, *offline]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    monkeypatch.chdir(tmp_path)
    assert follow("plugins.md", run, monkeypatch) >= 15
