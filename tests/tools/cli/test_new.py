import argparse
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ropecore import registry


@pytest.mark.slow
def test_each_kind_builds_installs_and_passes_but_is_not_proven(cli, site, tmp_path):
    cli("new", "Plain.2", "--architecture", "PlainForCausalLM", "--architecture", "plain-2.5")
    cli("new", "ropecore-seeing", "--architecture", "Seeing", "--mrope")
    cli("new", "tower", "--architecture", "seeing.vision", "--axial")
    folders = [tmp_path / f"ropecore-{name}" for name in ("Plain.2", "seeing", "tower")]
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", site, *folders], check=True, capture_output=True)
    registry.refresh()

    assert registry.supports("plain-2.5") and not registry.supports_mrope("PlainForCausalLM")
    assert registry.supports_mrope("Seeing")
    for distribution, proof in (
        ("ropecore-plain-2", "rotations"),
        ("ropecore-seeing", "positions"),
        ("ropecore-tower", "angles"),
    ):
        checks = cli("check", distribution, "--json").json["checks"]
        assert {check["status"] for check in checks} == {"passed"}
        assert proof in {check["check"] for check in checks}
        assert "NOT PROVEN" in cli("check", distribution).rows[-1]
        strict = cli("check", distribution, "--strict")
        assert strict.status == 1 and "the scaffold's stand-ins" in strict.out


@pytest.mark.parametrize("group", ["rope", "mrope", "axial"])
def test_the_scaffold_is_proven_once_its_reference_is_the_models(cli, install, tmp_path, group):
    """As if the stand-in had been the model's own code."""
    result = cli("new", "x", "--architecture", "X", *[f"--{group}"] * (group != "rope"))
    folder = tmp_path / "ropecore-x"
    assert "Replace them" in result.out
    assert "Replace the sample vectors" in (folder / "README.md").read_text()
    workflow = (folder / ".github/workflows/conformance.yml").read_text()
    assert "ropecore check ropecore-x --strict" in workflow and "${{ vars." in workflow
    package = install("ropecore-x", f"[ropecore.{group}]\nX = ropecore_x\n")
    package.symlink_to(folder / "ropecore_x")

    source = argparse.Namespace(**runpy.run_path(folder / "tools/reference.py"))
    source.OPTIONS["oracle"] = "the model's code"
    runpy.run_path(folder / "tools/make_vectors.py")["make_vectors"](source)
    result = cli("check", "X", "--strict")
    assert result.status == 0 and result.rows[-1].endswith("0 failed, 0 skipped"), result.out


def test_the_kinds_exclude_each_other(cli):
    assert "not allowed" in cli("new", "x", "--architecture", "X", "--mrope", "--axial").error


def test_it_writes_where_it_is_told(cli, tmp_path):
    (tmp_path / "a b").mkdir()
    arguments = "new", "x", "--architecture", "X", "--architecture", "X", "--directory"
    data = cli(*arguments, "a b", "--json").json
    folder = Path(data["folder"])
    assert folder == Path("a b/ropecore-x") and all((folder / f).is_file() for f in data["files"])
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"ropecore.rope": {"X": "ropecore_x"}}
    assert "cannot be created" in cli(*arguments, "absent").error


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch, lambda path: path.symlink_to("nowhere")])
def test_it_never_overwrites(cli, tmp_path, make):
    make(tmp_path / "ropecore-x")
    assert "exists" in cli("new", "x", "--architecture", "X").error
    assert list(tmp_path.rglob("*")) == [tmp_path / "ropecore-x"]


def test_a_failed_write_leaves_nothing(cli, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    assert "No space left" in cli("new", "x", "--architecture", "X").error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        *((name, "X") for name in ("", "../x", "a b", "x-", "é", "x\n", "Bundled", "x" * 101)),
        *(("x", name) for name in ("", "A B", 'A"', "A=B", "A\n", "[A]", "é", "A" * 101)),
    ],
)
def test_bad_names_write_nothing(cli, tmp_path, name, architecture):
    blamed = "NAME" if architecture == "X" else "--architecture"
    assert f"argument {blamed}" in cli("new", name, "--architecture", architecture).error
    assert not list(tmp_path.iterdir())


def test_it_warns_of_plugins_that_it_will_meet(cli, install):
    install(
        "ropecore-rival", "[ropecore.rope]\nTaken = rival\n[ropecore.unsupported]\nNo = rival\n"
    )
    install("bundle", "[ropecore.rope]\nShipped = ropecore_bundled.ropecore_shipped\n")
    for name, architecture, words in [
        ("a", "Taken", "Taken is already served by ropecore-rival"),
        ("b", "Shipped", "the new plugin overrides it"),
        ("rival", "Free", "Installing the new one replaces it"),
    ]:
        result = cli("new", name, "--architecture", architecture)
        assert result.status == 0 and words in result.err
    assert cli("new", "c", "--architecture", "No").err == ""
