"""What the registry makes of each entry-point group."""

from importlib.metadata import distribution

import pytest

import ropecore
from ropecore import PluginError, UnknownArchitectureError, registry
from ropecore.plugin_system import discovery, resolver

TEXT = "import ropecore\na = ropecore.TextModel(head_dim=8)\nb = ropecore.TextModel(head_dim=16)\n"
TOWER = """
import ropecore
@ropecore.hookimpl
def rope_config(config):
    return ropecore.RopeLayout.uniform(ropecore.axial_spec(8, [4, 4], 100, pairing="half"))
@ropecore.hookimpl
def axial_input_positions(inputs): ...
"""


def test_strict_raises_only_for_a_name_that_no_plugin_knows():
    assert registry.supports_mrope("qwen2_vl") is True
    assert registry.supports_mrope("LlamaForCausalLM") is False
    assert registry.supports_mrope("clvp") is False  # refused, but known
    assert registry.supports_mrope("Qwen2VLForConditionalGeneratoin", strict=False) is False
    with pytest.raises(UnknownArchitectureError, match="Did you mean 'Qwen2VLForConditionalGen"):
        registry.supports_mrope("Qwen2VLForConditionalGeneratoin")


def test_strict_leaves_a_class_to_answer_for_itself():
    assert registry.supports_mrope(type("Unknown", (), {})) is False


def test_axial_names_are_served_without_mrope_and_parts_are_not_listed(install):
    install("tower", "[ropecore.axial]\nacme.vision = tower\nAcmeDiT = tower\n", TOWER)
    install("text", "[ropecore.rope]\nacme = text:a\nacme.audio = text:b\nacme2.5 = text:a\n", TEXT)
    for name in ("acme.vision", "AcmeDiT"):
        assert registry.supports(name) and not registry.supports_mrope(name)
    listed = [name for name in registry.architectures() if name.lower().startswith("acme")]
    assert listed == ["AcmeDiT", "acme", "acme2.5"]
    assert ropecore.load({"model_type": "acme"}, part="vision").rotary().spec.num_axes == 2
    assert ropecore.load({"_class_name": "AcmeDiT"}).architecture == "AcmeDiT"


def test_an_axial_name_needs_the_axial_hook(install):
    install("text", "[ropecore.axial]\nAcmeDiT = text:a\n", TEXT)
    with pytest.raises(PluginError, match="no axial_input_positions hook"):
        ropecore.load({"_class_name": "AcmeDiT"})


def test_the_format_with_the_most_marks_serves_a_config_with_no_name(install):
    formats = "[ropecore.format]\nk1-k2 = text:a\nk1-k2-k3 = text:b\n"
    install("text", f"{formats}[ropecore.rope]\nshort = text:a\nlong = text:b\n", TEXT)
    assert ropecore.load({"k1": 1, "k2": 1}).architecture == "short"
    assert ropecore.load({"k1": 1, "k2": 1, "k3": 1}).architecture == "long"
    assert ropecore.load({"k1": 1, "k2": 1, "model_type": "llama"}).architecture == "llama"
    assert resolver.name_of_format({"k1", "k3"}) is None
    assert not registry.supports("k1-k2") and "k1-k2" not in registry.architectures()


def test_the_scan_reads_what_the_standard_library_reads(install):
    lines = ["[scripts]", "a = b:c", "", " [ropecore.rope] ", "# a = b", "x=m", " y.z =  m.n:o\r"]
    install("spaced", "\n".join([*lines, "[ropecore.later]", "w = m", "[other]", "v = m"]))
    scan = discovery.scan()
    claims = [*(claim for rivals in scan.claims.values() for claim in rivals), *scan.formats]
    for name in ("spaced", "ropecore"):
        entries = [e for e in distribution(name).entry_points if e.group in discovery.GROUPS]
        want = {(e.name, discovery.GROUPS[e.group], e.value) for e in entries}
        assert want and {claim[:3] for claim in claims if claim.distribution == name} == want
