import pytest

from ropecore.extension import load_extension

WORKING = """
import ropecore

@ropecore.hookimpl
def rope_config(config):
    return ropecore.RopeLayout.uniform(ropecore.rotary_spec(config))
"""


def statuses(result):
    plugins = result.json["plugins"]
    return {(p["name"], c["name"]): c["status"] for p in plugins for c in p["claims"]}


def test_a_plugin_and_where_it_is_from(cli, install):
    entry_points = "[ropecore.rope]\nA = fine\n[ropecore.unsupported]\nB = fine\n"
    folder = install("fine", entry_points, WORKING)
    assert f"fine 1.2 2 rope, unsupported active {folder}" in cli("plugins").rows
    assert "B unsupported active fine" in cli("plugins", "fine").rows
    assert "Did you mean 'fine'" in cli("plugins", "fin").error


def test_one_name_shows_its_plugins_whole_count_and_near_names(cli, install):
    install("fine", "[ropecore.rope]\nzeta = fine\nzeta_2_vl = fine\nOther = fine\n", WORKING)
    rows = cli("plugins", "zeta").rows
    assert rows[1].startswith("fine 1.2 3 rope active") and "near names: zeta_2_vl" in rows
    assert "Did you mean 'zeta_2_vl'?" in cli("plugins", "Zeta2-V").error


def test_a_conflict_and_its_remedy(cli, install, monkeypatch):
    for name in ("left", "right"):
        install(name, f"[ropecore.rope]\nShared = {name}\nown_{name} = {name}\n", WORKING)
    assert set(statuses(cli("plugins", "Shared", "--json")).values()) == {"conflict"}
    text = cli("plugins", "left").out
    assert "conflict (1 of 2)" in text and "left, for Shared: conflict with right" in text
    monkeypatch.setenv("ROPECORE_PLUGINS", "right")
    assert statuses(cli("plugins", "Shared", "--json")) == {
        ("left", "Shared"): "overridden",
        ("right", "Shared"): "active",
    }


def test_a_bundled_copy_is_overridden_and_not_imported(cli, install):
    install("bundle", "[ropecore.rope]\nName = ropecore_bundled.ropecore_twin\n")
    install("ropecore-twin", "[ropecore.rope]\nName = ropecore_twin\n", WORKING)
    plugins = cli("plugins", "Name", "--json").json["plugins"]
    assert [(p["name"], p["bundled"], p["status"]) for p in plugins] == [
        ("ropecore-twin", False, "active"),
        ("ropecore-twin", True, "overridden"),
    ]


def test_broken_plugins_hide_no_others(cli, install):
    install("raises", "[ropecore.rope]\nA = raises\nB = raises\n", "raise SystemExit('no\\x1b')")
    install("boasts", "[ropecore.mrope]\nC = boasts\n", WORKING)
    install("garbled", "[ropecore.rope]\nno equals sign\n")
    result = cli("plugins")
    assert (result.status, result.err) == (0, "")
    assert r"raises, for A, B: broken: cannot be imported: SystemExit: no\x1b." in result.out
    assert "boasts, for C: broken: declares M-RoPE" in result.out
    assert any(row.startswith("unreadable:") and "garbled" in row for row in result.rows)
    assert any(row.startswith("ropecore-qwen2 ") and "active" in row for row in result.rows)


@pytest.mark.parametrize(
    ("variable", "value", "line"),
    [
        ("ROPECORE_BACKEND", "torch", "torch"),
        ("ROPECORE_BACKEND", "fast", "none. ROPECORE_BACKEND is 'fast'"),
        ("ROPECORE_CPU_ISA", "portable", "native (portable)"),
    ],
)
def test_the_active_kernel(cli, monkeypatch, variable, value, line):
    if "native" in line and load_extension() is None:
        pytest.skip("the native kernel was not built")
    monkeypatch.setenv(variable, value)
    assert f"\nkernel on cpu: {line}" in cli("plugins", "qwen2").out
