"""Plugins of another release than the core: retired ones, old copies, and later ones."""

import json

import pytest

import ropecore
from ropecore import PluginError
from ropecore.plugin_system import resolver
from ropecore.plugin_system.discovery import release
from ropecore_tools.cli import main

SMALL = "import ropecore\nrow = ropecore.TextModel(head_dim=8)\n"
HOOK = "import ropecore\n@ropecore.hookimpl\ndef rope_config(config):\n    return {}\n"


def head_of(name):
    return ropecore.load({"model_type": name}).rotary().head_dim


@pytest.mark.parametrize(
    ("retired", "model_type"),
    [
        ("ropecore-table", "llama"),
        ("ropecore-wrappers", "llava"),
        ("ropecore-nope", "cohere2"),
        ("Ropecore_Layer_Types", "granite_swa"),
        ("ropecore-variants", "nanochat"),
    ],
)
def test_a_retired_name_means_its_successors(retired, model_type, install, monkeypatch):
    assert resolver.owner(model_type).plugin in resolver.plugins_meant(retired)
    assert "ropecore-qwen3-vl" not in resolver.plugins_meant(retired)
    install("rival", f"[ropecore.rope]\n{model_type} = rival:row\n", SMALL)
    assert head_of(model_type) == 8
    monkeypatch.setenv("ROPECORE_PLUGINS", retired)
    assert head_of(model_type) == 128


@pytest.mark.parametrize(
    ("name", "model"), [("ropecore-table", "llama"), ("ropecore-phi3", "phi3")]
)
def test_an_old_copy_serves_and_is_said_to_hide_fixes(name, model, install, capsys, monkeypatch):
    module = name.replace("-", "_")
    install(name, f"[ropecore.rope]\n{model} = {module}:row\n", SMALL, "0.1.0")
    assert head_of(model) == 8 and resolver.plugins_meant(name) == {name}
    assert main(["plugins", model]) == 0
    said = f"{name} 0.1.0 is an old copy, and hides the fixes that come with ropecore for {model}"
    assert f"{said}. Run: pip uninstall {name}" in capsys.readouterr().out
    monkeypatch.setenv("ROPECORE_PLUGINS", "ropecore")
    main(["plugins", model])
    assert "old copy" not in capsys.readouterr().out


@pytest.mark.parametrize(("name", "version"), [("rival", "0.0.1"), ("ropecore-phi3", "99")])
def test_another_plugin_or_a_later_copy_is_no_old_copy(name, version, install, capsys):
    install(name, f"[ropecore.rope]\nphi3 = {name.replace('-', '_')}:row\n", SMALL, version)
    main(["plugins", "phi3", "--json"])
    plugins = json.loads(capsys.readouterr().out)["plugins"]
    assert [plugin["hides_bundled_fixes"] for plugin in plugins] == [[], []]


@pytest.mark.parametrize(
    "source",
    [
        "from ropecore import Later",
        "import ropecore.later",
        "import ropecore\nropecore.later()",
        "import ropecore\nropecore.TextModel(later=1)",
        HOOK.format("config.later()"),
        HOOK.format("ropecore.rotary_spec(config, later=1)"),
        HOOK.format("None") + "@ropecore.hookimpl\ndef later_hook(config): ...",
    ],
)
def test_a_plugin_that_uses_a_later_core_says_so(source, install):
    install("early", "[ropecore.rope]\nearly = early\n", source)
    with pytest.raises(PluginError, match=r"(?is)later.*may need a later ropecore"):
        head_of("early")


@pytest.mark.parametrize(
    ("requirement", "remedy"),
    [
        ("ropecore>=99.1", "needs ropecore 99.1 or later, and this is"),
        ("ropecore[triton] (<100,>=99.1)", "needs ropecore 99.1 or later"),
        (f"ropecore>={ropecore.__version__}", "Repair or uninstall it"),
        ("ropecore-extra>=99", "Repair or uninstall it"),
    ],
)
def test_a_declared_version_names_the_remedy(requirement, remedy, install):
    entry_points = "[ropecore.rope]\nearly = early\n"
    install("early", entry_points, "import a_missing_module", requires=["numpy>=99", requirement])
    with pytest.raises(PluginError, match=f"a_missing_module.*{remedy}"):
        head_of("early")


def test_versions_compare_by_their_numbers():
    assert (
        release("") < release("0.2") == release("0.2.0rc1") < release("0.10") < release("1.0.dev3")
    )
