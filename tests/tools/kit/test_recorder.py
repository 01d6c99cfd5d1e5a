"""Recorded vectors prove a right plugin, and catch a plugin with one mistake."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.acme import GRID, MODELS, TEXT, TEXT_EXAMPLE, AxialPlugin, recorded, text_reference

import ropecore
from ropecore import ConfigError, PluginError, registry
from ropecore.testing import Reference, record, write_vectors

STORED = Path(__file__).parents[2] / "stored" / "vectors-3.json"


def failures(results):
    return "\n".join(f"{r.check}: {r.detail}" for r in results.values() if r.status != "passed")


@pytest.mark.parametrize("name", MODELS)
def test_a_new_recording_and_the_stored_one_pass_strictly(name, acme, tmp_path):
    write_vectors(path := tmp_path / "new.json", recorded(name))
    assert not failures(acme(name, path, strict=True))
    assert not failures(acme(name, STORED, strict=True))


@pytest.mark.parametrize("name", MODELS)
def test_format_2_passes_and_proves_no_attention(name, acme):
    results = acme(name, STORED.with_name("vectors-2.json"))
    assert not failures(results)
    assert "No sample holds the step before attention" in "".join(results["vectors"].gaps)


def text(**changes):
    return "AcmeText", replace(TEXT, **changes)


def grid(**changes):
    own = {key: changes.pop(key) for key in changes.keys() & {"axes", "sections", "fraction"}}
    return "AcmeGrid", replace(GRID, text=replace(GRID.text, **own), **changes)


def axial(**changes):
    return "acme.vision", AxialPlugin(**changes)


def with_spec(change):
    def finish(config, layout):
        layout = TEXT.finish(config, layout)
        return replace(layout, specs={**layout.specs, "rope": change(layout.specs["rope"])})

    return text(finish=finish)


def slowest_off(spec):
    return spec.replace(inv_freq=[*spec.inv_freq[:-1], spec.inv_freq[-1] * 1.001])


MISTAKES = {
    "default base": (text(base=501.0), "defaults: layer 0: inv_freq of pair 1"),
    "default depth": (text(layers=9), "the number of layers is 9, but the vectors have 8"),
    "default length": (text(max_position=1000), "context_length is 1000"),
    "pairing": (text(pairing="half"), "pairing is 'half', but the vectors have 'adjacent'"),
    "reads a fraction": (text(fraction=1.0), "with partial_rotary_factor"),
    "pattern": (text(pattern=replace(TEXT.pattern, phase=0)), "layer 0: it has no rotary"),
    "no query scale": (text(finish=None), "the query scale at position 50 is 1.0, but"),
    "slowest pair": (with_spec(slowest_off), "inv_freq of pair 7"),
    "scale": (with_spec(lambda s: s.replace(scale=1.01)), "scale is 1.01"),
    "softmax": (with_spec(lambda s: s.replace(softmax_factor=1.1)), "softmax_factor is 1.1"),
    "fixed length": (with_spec(lambda s: s.at_length(1)), "at a length of 257"),
    "interleaved": (grid(axes=ropecore.interleaved_axes), "axes of pair 1"),
    "default sections": (grid(sections=[6, 6, 4]), "defaults: layer 0: axes"),
    "default merge": (grid(merge=1), "defaults: case mixed"),
    "default video id": (grid(video_token_id=9), "without mm_token_type_ids"),
    "frames as images": (grid(per_frame=True), "case mixed: token 15, axis 0"),
    "axial pairing": (axial(pairing="adjacent"), r"a pair are \[1\] apart"),
    "axial default base": (axial(theta=1.01e4), "defaults: layer 0"),
    "axial default dims": (axial(dims=(12, 12, 8)), "defaults: layer 0"),
    "axial slowest pair": (axial(change=slowest_off), r"channels differ.* axes \[2\]"),
    "rows first": (axial(coordinates=lambda t, h, w: (t, h + 1, w + 1)), "token 4 is the first"),
    "counts from 0": (axial(coordinates=lambda t, h, w: (t, w, h)), r"token 3 at \[0, 0, 0\]"),
    "no time": (axial(coordinates=lambda t, h, w: (0, w + 1, h + 1)), "token 9 is the first"),
    "text last": (axial(text_last=True), "token 0 is the first"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_caught_with_its_place(mistake, acme):
    (name, plugin), place = MISTAKES[mistake]
    assert re.search(place, failures(acme(name, STORED, plugin)))


def test_an_axial_plugin_may_share_out_its_angles_otherwise(acme):
    def change(spec):
        halved = [frequency / 2 for frequency in spec.inv_freq]
        return spec.replace(inv_freq=halved, axes=[2 - axis for axis in spec.axes])

    _, plugin = axial(change=change, coordinates=lambda t, h, w: (2 * h + 2, 2 * w + 2, 2 * t))
    assert not failures(acme("acme.vision", STORED, plugin, strict=True))


def test_the_answers_are_the_same_with_a_wrong_plugin_and_with_none(acme):
    def answers():
        return {json.dumps(sample["config"]): sample for sample in recorded("AcmeText").samples}

    right = answers()
    registry.register(replace(TEXT, pairing="half", base=3.0), "AcmeText")
    wrong = answers()
    registry.unregister("AcmeText")
    assert len(wrong) > 4 and wrong == answers() and wrong.items() <= right.items()


def test_a_reference_that_asks_the_plugin_is_refused(acme):
    def reference(config):
        return ropecore.load(config, architecture="AcmeText")

    with pytest.raises(PluginError, match="compare the plugin with itself"):
        record("AcmeText", TEXT_EXAMPLE, reference, oracle="itself")


def test_configs_that_the_reference_cannot_take_are_left_out_and_listed(acme):
    recording = recorded("AcmeText", scalings=["yarn", "dynamic"])
    assert "AcmeText, scaled by yarn: the reference raised KeyError: 'yarn'" in recording.left_out
    assert "AcmeText, scaled by dynamic" in [sample["name"] for sample in recording.samples]


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        (lambda config: None, {}, "gave None, not a testing.Reference"),
        (lambda config: Reference([3]), {}, "has the layer 3"),
        (text_reference, {"scalings": ["yearn"]}, "choose from yarn"),
    ],
)
def test_a_misuse_is_explained(reference, options, message):
    with pytest.raises(ConfigError, match=message):
        record("AcmeText", TEXT_EXAMPLE, reference, oracle="Acme", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["samples"][0].update(layers=[999]), "layers and named must hold"),
        (lambda file: file["specs"][0].update(paring="half"), "Did you mean 'pairing'"),
        (lambda file: file["specs"][0].update(inv_freq=[1] * 99), "do not fit head_dim"),
        (lambda file: file["specs"][0].pop("inv_freq"), r"specs\[0\].inv_freq"),
        (lambda file: file.update(format=1), "is not a key of this format"),
    ],
)
def test_faulty_vectors_fail(change, message, acme, tmp_path):
    change(file := json.loads(STORED.read_text()))
    (path := tmp_path / "faulty.json").write_text(json.dumps(file))
    assert re.search(message, acme("AcmeText", path)["vectors"].detail)


def test_a_null_that_the_plugin_can_tell_from_an_absent_key_is_recorded(acme):
    def prepare(config):
        config.get("window", True)
        return config

    registry.register(replace(TEXT, prepare=prepare), "AcmeText")
    assert TEXT_EXAMPLE | {"window": None} in [s["config"] for s in recorded("AcmeText").samples]


@pytest.mark.parametrize(("version", "passes"), [(2, True), (3, False)])
def test_only_an_old_case_may_leave_an_output_to_its_usual_value(version, passes, acme, tmp_path):
    def times(config, prompt):
        seconds = prompt.numbers("seconds", item="video")
        return lambda frames, at: np.arange(frames) * int(seconds.pop(at, default=1))

    file = json.loads(STORED.with_name("vectors-2.json").read_text()) | {"format": version}
    (path := tmp_path / "old.json").write_text(json.dumps(file))
    result = acme("AcmeGrid", path, replace(GRID, times=times))["positions"]
    assert (result.status == "passed") == passes and (passes or "seconds" in result.detail)
