import itertools
import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

import ropecore
from ropecore import registry
from ropecore.plugin_system.hooks import import_plugin
from ropecore_tools.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        """The lines, without the padding of their columns."""
        return [" ".join(line.split()) for line in self.out.splitlines()]

    @property
    def error(self):
        """The message of a command that failed as it should: one line, and no output."""
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("ropecore: error: ") and self.err.count("\n") == 1
        assert "unexpected" not in self.err
        return self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. An argument that is a dict becomes a JSON file."""
    monkeypatch.chdir(tmp_path)
    for name in ("ROPECORE_PLUGINS", "ROPECORE_BACKEND", "ROPECORE_CPU_ISA"):
        monkeypatch.delenv(name, raising=False)
    numbers = itertools.count()

    def argument(value):
        if not isinstance(value, dict):
            return str(value)
        path = tmp_path / f"file{next(numbers)}.json"
        path.write_text(json.dumps(value))
        return path.name

    def run(*arguments):
        status = main([argument(value) for value in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def process(tmp_path):
    """Starts the command as a process of its own."""

    def start(*arguments, flags=(), env=None, **options):
        command = [sys.executable, *flags, "-m", "ropecore", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(command, cwd=tmp_path, env=os.environ | (env or {}), **pipes)

    return start


@pytest.fixture
def serve():
    """Registers a plugin whose `rope_config` is a function, and returns a config for it."""
    names = []

    def register(function):
        class Hooks:
            @ropecore.hookimpl
            def rope_config(self, config):
                found = function(config)
                is_spec = isinstance(found, ropecore.RotarySpec)
                return ropecore.RopeLayout.uniform(found) if is_spec else found

        names.append(f"served{len(names)}")
        registry.register(Hooks(), names[-1])
        return {"model_type": names[-1]}

    yield register
    registry.unregister(*names)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on the path, whose packages are forgotten afterwards."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    registry.refresh()
    yield folder
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
    import_plugin.cache_clear()
    registry.refresh()


@pytest.fixture
def install(site):
    """Writes a distribution's metadata, and its package if `source` is given."""

    def write(name, entry_points, source=None):
        package = name.replace("-", "_")
        info = site / f"{package}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(entry_points)
        if source is not None:
            (site / package).mkdir()
            (site / package / "__init__.py").write_text(source)
        registry.refresh()
        return site / package

    return write


@pytest.fixture
def scaffold(cli, install, tmp_path):
    """Installs what `ropecore new` writes, after edits to its source, and returns its package."""

    def write(name, *edits, mrope=True):
        flags = ["--mrope"] if mrope else []
        assert cli("new", name, "--architecture", name, *flags).status == 0
        group = "mrope" if mrope else "rope"
        package = install(f"ropecore-{name}", f"[ropecore.{group}]\n{name} = ropecore_{name}\n")
        (tmp_path / f"ropecore-{name}" / package.name).rename(package)
        source = (package / "__init__.py").read_text()
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        (package / "__init__.py").write_text(source)
        return package

    return write


@pytest.fixture
def text_model():
    return {
        "architectures": ["Qwen2ForCausalLM"],
        "hidden_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "max_position_embeddings": 1024,
        "rope_theta": 10000.0,
    }


@pytest.fixture
def video_model(text_model):
    return text_model | {
        "architectures": ["Qwen2_5_VLForConditionalGeneration"],
        "rope_scaling": {"type": "mrope", "mrope_section": [2, 1, 1]},
    }
