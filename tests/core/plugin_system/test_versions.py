"""Plugins that need another release of the core."""

import pytest

import ropecore
from ropecore import PluginError

HOOK = "import ropecore\n@ropecore.hookimpl\ndef rope_config(config):\n    return {}\n"


def head_of(name):
    return ropecore.load({"model_type": name}).rotary().head_dim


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
        ("ropecore>=99.1", "needs ropecore >=99.1, and this is"),
        ("ropecore[triton] (<100,>=99.1)", "needs ropecore <100,>=99.1"),
        (f"ropecore>={ropecore.__version__}", "Repair or uninstall it"),
        ("ropecore-extra>=99", "Repair or uninstall it"),
    ],
)
def test_a_declared_version_names_the_remedy(requirement, remedy, install):
    entry_points = "[ropecore.rope]\nearly = early\n"
    install("early", entry_points, "import a_missing_module", requires=["numpy>=99", requirement])
    with pytest.raises(PluginError, match=f"a_missing_module.*{remedy}"):
        head_of("early")
