"""Real installs into fresh environments, used from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MANIFESTS = sorted(ROOT.glob("plugins/*/pyproject.toml"))
PROJECTS = [tomllib.loads(path.read_text())["project"] for path in MANIFESTS]
NAMES = sorted(project["name"] for project in PROJECTS)
# One script writes every manifest, so a few stand for all. Each install takes seconds.
SEPARATE = ["deepseek", "llava", "others", "qwen_omni"]

# Loads the samples of every plugin, rotates twice, and reports what served them.
USE = f"""
import json, sys, warnings, torch, ropecore
from ropecore_tools.kit.subject import find_subject
bundled = {{}}
for name in {NAMES}:
    subject = find_subject(name, None)
    bundled[name] = all(claim.bundled for claim in subject.claims)
    assert [sample.load() for sample in subject.samples] or not subject.serving, name
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for tokens in (1, 2):
        out, _ = ropecore.get_rope(head_dim=2)(torch.ones(tokens), torch.ones(tokens, 2))
files = [m.__file__ for n, m in sys.modules.items() if n.startswith("ropecore") and m.__file__]
print(json.dumps(dict(
    bundled=bundled, out=out[0].tolist(), kernel=ropecore.kernels.backend_for(out),
    warnings=[str(w.message) for w in caught], strays=[f for f in files if sys.prefix not in f],
)))
"""


def run(*command, cwd=None, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A new venv that borrows this one's dependencies, but not its editable ropecore."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin" / "python"
        (borrowed := folder / "borrowed").mkdir()
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "ropecore" not in entry.name:
                (borrowed / entry.name).symlink_to(entry)
        (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))

    def pip(self, *arguments, **variables):
        run(self.python, "-m", "pip", *arguments, cwd=self.folder, **variables)

    def install(self, *sources, **variables):
        self.pip("install", "--no-index", "--no-build-isolation", *sources, **variables)

    def expect(self, kernel="native", separate=()):
        report = json.loads(run(self.python, "-c", USE, cwd=self.folder))
        assert report["strays"] == []
        assert report["bundled"] == {name: name not in separate for name in NAMES}
        assert report["out"] == pytest.approx([-0.301169, 1.381773], abs=1e-6)
        assert report["kernel"] == kernel
        assert len(report["warnings"]) == (kernel != "native")
        return report


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy of the sources, so that builds leave the checkout alone."""
    monkeypatch.setenv("CPPFLAGS", "-DROPECORE_SMALL_BUILD")
    built = shutil.ignore_patterns(".*", "*.so", "*.egg-info", "__pycache__", "build", "dist")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=built)


def test_a_wheel_then_plugins_on_their_own(source, tmp_path):
    # The wheel is built from the sdist, so this proves both.
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    environment = Environment(tmp_path / "env")
    (wheel,) = source.glob("dist/*-abi3-*.whl")
    assert wheel.stat().st_size < 2_500_000  # The full kernels add some, and 3 MB is the limit.
    environment.install(wheel)
    environment.expect()
    command = environment.folder / "bin" / "ropecore"
    run(command, "new", "acme", "--architecture", "AcmeForCausalLM", cwd=tmp_path)
    assert (tmp_path / "ropecore-acme" / "pyproject.toml").exists()

    names = [f"ropecore-{folder}".replace("_", "-") for folder in SEPARATE]
    environment.install(*(source / "plugins" / folder for folder in SEPARATE))
    environment.expect(separate=names)
    environment.pip("uninstall", "-y", *names)
    environment.expect()


def test_a_git_url(source, tmp_path):
    who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*who, "commit", "-m", "Sources"]):
        run("git", *command, cwd=source)
    environment = Environment(tmp_path / "env")
    environment.install(f"git+{source.as_uri()}")
    environment.expect()


def test_a_path_on_a_machine_without_a_compiler(source, tmp_path):
    environment = Environment(tmp_path / "env")
    environment.install(source, CC=str(tmp_path / "no-such-compiler"))
    assert "native kernel was not built" in environment.expect(kernel="torch")["warnings"][0]


def test_no_two_plugins_claim_one_name():
    names = [name for p in PROJECTS for group in p["entry-points"].values() for name in group]
    assert sorted({name for name in names if names.count(name) > 1}) == []
