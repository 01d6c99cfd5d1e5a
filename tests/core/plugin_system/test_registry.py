"""The registry, with plugins that pip has really installed."""

import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.small_configs import TEXT, VISION

import ropecore
from ropecore import ConfigError, PluginError, SupportsMRoPE, registry


def hooks(base=100.0, positions=False):
    source = f"""
import ropecore
@ropecore.hookimpl
def rope_config(config):
    spec = ropecore.RotarySpec(head_dim=4, inv_freq=[1, 1 / {base}], axes=[0, {2 * positions}])
    return ropecore.RopeLayout.uniform(spec)
"""
    return source + positions * (
        "@ropecore.hookimpl\n"
        "def mrope_input_positions(prompt):\n"
        "    return ropecore.PositionBuilder(prompt).build()\n"
    )


def faulty(body):
    return f"import ropecore\n@ropecore.hookimpl\ndef rope_config(config):\n    {body}\n"


# distribution: (group, name, source)
PLUGINS = {
    "acme": ("mrope", "AcmeVL", hooks(positions=True)),
    "first": ("rope", "Contested", hooks(base=2)),
    "second": ("rope", "Contested", hooks(base=4)),
    "override": ("rope", "Qwen2MoeForCausalLM", hooks(base=8)),
    "refusal": ("unsupported", "Learned", faulty("raise config.error('alpha', 'is learned.')")),
    "reentrant": ("rope", "Reentrant", f"import ropecore\nropecore.load({TEXT})\n{hooks()}"),
    "slow": ("rope", "Slow", f"import gate\ngate.reached.set()\ngate.opened.wait(60)\n{hooks()}"),
    "unimportable": ("mrope", "Unimportable", "import a_module_that_is_missing"),
    "exiting": ("rope", "Exiting", "raise SystemExit(3)"),
    "misspelled": ("rope", "Misspelled", hooks().replace("rope_config", "rope_konfig")),
    "undecorated": ("rope", "Undecorated", hooks().replace("@ropecore.hookimpl", "")),
    "arguments": ("rope", "Arguments", hooks().replace("(config)", "(config, device)")),
    "halfway": ("mrope", "Halfway", hooks()),
    "silent": ("rope", "Silent", faulty("return None")),
    "crashing": ("rope", "Crashing", faulty("return 1 / 0")),
}


def write_wheel(folder, name, group, claim, source):
    info = f"plugin_{name}-1.0.dist-info"
    files = {
        f"plugin_{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: plugin-{name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[ropecore.{group}]\n{claim} = plugin_{name}\n",
        f"{info}/RECORD": "",
    }
    path = folder / f"plugin_{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    wheels = [write_wheel(folder, name, *plugin) for name, plugin in PLUGINS.items()]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target", folder / "site"]
    subprocess.run([*pip, *wheels], check=True)
    return folder / "site"


@pytest.fixture(autouse=True)
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    registry.refresh()
    yield
    monkeypatch.undo()
    registry.refresh()


def base_of(name):
    return 1 / ropecore.load({}, architecture=name).rotary().spec.inv_freq[1]


def test_an_installed_plugin_is_found_and_used():
    assert registry.supports("AcmeVL") and registry.supports_mrope("AcmeVL")
    assert "AcmeVL" in registry.architectures()
    model = ropecore.load({"architectures": ["AcmeVL"]})
    assert model.positions([5, 6]).ids.tolist() == [[0, 1]] * 3


def test_the_answer_comes_from_the_declaration_not_the_config():
    assert not registry.supports_mrope("Qwen2ForCausalLM")
    with pytest.raises(ropecore.UnknownArchitectureError, match="strict=False"):
        registry.supports_mrope("NoSuchModel")
    assert not registry.supports_mrope("NoSuchModel", strict=False)
    assert not registry.supports("NoSuchModel")
    config = TEXT | {"rope_scaling": VISION["rope_scaling"]}
    with pytest.raises(ConfigError, match="declares no M-RoPE"):
        ropecore.load(config)
    model = ropecore.load(config, ignore=["rope_scaling"])
    assert not model.supports_mrope and not isinstance(model, SupportsMRoPE)


def test_classes_and_instances_answer_through_the_protocol():
    class Engine:
        supports_mrope = True

        def get_mrope_input_positions(self, input_tokens, mm_features): ...

    class OnlyAFlag:
        supports_mrope = True

    class Declines(Engine):
        supports_mrope = False

    for model in (Engine, Engine(), ropecore.load(VISION)):
        assert registry.supports_mrope(model) and isinstance(model, SupportsMRoPE)
    for model in (OnlyAFlag, Declines, Declines(), ropecore.load(TEXT), None):
        assert not registry.supports_mrope(model)


def test_lookup_order_is_override_then_architectures_then_model_type():
    config = {"model_type": "qwen2", "architectures": ["Unknown", "AcmeVL"]}
    assert ropecore.load(config, architecture="qwen2_moe").architecture == "qwen2_moe"
    assert ropecore.load(config, ignore=["model_type"]).architecture == "AcmeVL"
    assert ropecore.load(TEXT | {"architectures": ["Unknown"]}).architecture == "qwen2"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("unimportable", "a_module_that_is_missing"),
        ("exiting", "SystemExit"),
        ("misspelled", "rope_konfig"),
        ("undecorated", "hookimpl missing"),
        ("arguments", "device"),
        ("halfway", "no mrope_input_positions"),
        ("silent", "returned None"),
        ("crashing", "ZeroDivisionError"),
    ],
)
def test_a_broken_plugin_fails_for_its_own_names_only(name, cause):
    group, architecture, _ = PLUGINS[name]
    for _ in range(2):
        with pytest.raises(PluginError, match=f"(?s)plugin-{name}.*{cause}"):
            ropecore.load(TEXT | {"architectures": [architecture]})
    assert registry.supports_mrope(architecture) == (group == "mrope")
    assert ropecore.load(TEXT).rotary().head_dim == 128


def test_a_conflict_names_both_and_the_environment_settles_it(monkeypatch):
    for ask in (base_of, registry.supports_mrope):
        with pytest.raises(PluginError, match=r"plugin-first.*plugin-second.*ROPECORE_PLUGINS"):
            ask("Contested")
    monkeypatch.setenv("ROPECORE_PLUGINS", "other, Plugin_Second")
    assert base_of("Contested") == 4
    monkeypatch.setenv("ROPECORE_PLUGINS", "plugin-first,plugin-second")
    assert base_of("Contested") == 2


def test_an_installed_plugin_overrides_the_bundled_one(monkeypatch):
    assert base_of("Qwen2MoeForCausalLM") == 8
    monkeypatch.setenv("ROPECORE_PLUGINS", "ropecore")
    assert ropecore.load({}, architecture="Qwen2MoeForCausalLM").rotary().head_dim == 128


def test_a_refusal_gives_its_reason_and_is_no_support():
    assert not registry.supports("Learned") and "Learned" not in registry.architectures()
    with pytest.raises(ropecore.ConfigError, match="alpha is learned"):
        ropecore.load({"model_type": "Learned"})


def test_malformed_metadata_hides_no_other_plugin(tmp_path, monkeypatch):
    for name, text in (
        ("unrelated", b"[scripts]\nno equals\xff"),
        ("ours", b"[ropecore.rope]\nllama"),
    ):
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_bytes(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.supports_mrope("AcmeVL")
    with pytest.raises(PluginError, match=r"ours-1.dist-info is malformed.*claims llama"):
        ropecore.load({"model_type": "llama"})


def test_a_plugin_may_use_the_registry_while_it_is_imported():
    assert base_of("Reentrant") == 100


def test_a_slow_import_blocks_no_other_thread(monkeypatch):
    gate = type(sys)("gate")
    gate.reached, gate.opened = threading.Event(), threading.Event()
    monkeypatch.setitem(sys.modules, "gate", gate)
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(base_of, "Slow") for _ in range(7)]
        try:
            assert gate.reached.wait(60)
            registry.refresh()
            assert pool.submit(base_of, "AcmeVL").result(60) == 100
            assert not any(future.done() for future in waiting)
        finally:
            gate.opened.set()
        assert [future.result() for future in waiting] == [100] * 7


def test_register_serves_a_name_until_it_is_undone():
    plugin = type(sys)("notebook")
    exec(hooks(base=16, positions=True), vars(plugin))
    registry.register(plugin, "qwen2", "Mine")
    try:
        assert registry.supports_mrope("Mine") and base_of("qwen2") == 16
    finally:
        registry.unregister("qwen2", "Mine")
    assert not registry.supports("Mine") and not registry.supports_mrope("qwen2")
    with pytest.raises(PluginError, match="no rope_config hook"):
        registry.register(object(), "Mine")


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("assert registry.supports_mrope('qwen2_vl')", "torch numpy pluggy ropecore_"),
        (f"ropecore.load({VISION}).specs", "torch transformers huggingface_hub"),
        (f"ropecore.load({VISION}).positions([1]).ids", "transformers triton"),
    ],
)
def test_nothing_heavy_is_imported_before_it_is_needed(code, absent):
    script = f"import sys, ropecore\nfrom ropecore import registry\n{code}\nprint(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in modules if name.startswith(tuple(absent.split()))] == []


@pytest.mark.parametrize("query", [registry.supports, registry.supports_mrope])
def test_a_config_is_refused_where_a_name_is_expected(query, tmp_path):
    class ConfigObject:
        model_type = "qwen2_vl"
        to_dict = dict

    for config in (VISION, ["Qwen2VLForConditionalGeneration"], ConfigObject(), tmp_path):
        with pytest.raises(ropecore.ConfigError, match="takes one architecture or model type"):
            query(config)
