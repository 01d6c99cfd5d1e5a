"""Vectors that lack something have a gap which names it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.acme import GRID_EXAMPLE, MODELS, TEXT, AxialPlugin, grid_reference

from ropecore import AxialInputs, RopeLayout, hookimpl, registry
from ropecore.testing import conformance_tests, record, write_vectors

STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture
def weakened(tmp_path):
    """The stored vectors, after a change to the samples."""

    def write(change, **more):
        file = json.loads((STORED / "vectors-3.json").read_text())
        file["samples"] = [sample for sample in file["samples"] if change(sample) is not False]
        (path := tmp_path / "weak.json").write_text(json.dumps(file | more))
        return path

    return write


def only(word):
    return lambda sample: word in sample["name"]


def without(key):
    return lambda sample: sample.pop(key, None)


def prompts(*names):
    return lambda s: s.update(cases=[c for c in s.get("cases", ()) if c["name"] in names])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "change", "gap"),
    [
        ("AcmeText", only("defaults"), "if rope_theta is ignored. Add 'AcmeText, defaults' with"),
        ("AcmeText", only("defaults"), "if nope_every is ignored"),
        ("AcmeText", only("example"), "if the default of rope_theta, 500.0, is wrong"),
        ("AcmeText", only("example"), "No sample has a scaling"),
        ("AcmeText", without("query_scales"), "No sample holds the query scale"),
        ("AcmeText", without("context_length"), "does not record what it changes"),
        ("AcmeText", lambda s: s.update(layers=None, named={}), "only layers with no rotary"),
        ("AcmeText", lambda s: s.update(oracle="stand-in"), "the oracle, in place of 'stand-in'"),
        ("AcmeGrid", only("defaults"), "with vision_config.spatial_merge_size = 3"),
        ("AcmeGrid", only("defaults"), "if image_token_id is ignored"),
        ("AcmeGrid", only("example"), "if the default of video_token_id, 8, is wrong"),
        ("AcmeGrid", prompts("image last"), "text after image; text after video; a tall grid;"),
        ("AcmeGrid", prompts("image first"), "a wide grid; several items; several frames; a video"),
        ("acme.vision", only("example"), "if the default of theta, 10000.0, is wrong"),
        ("acme.vision", only("defaults"), "if dims is ignored"),
    ],
)
def test_a_gap_is_named_and_fails_only_if_strict(name, change, gap, acme, weakened):
    path = weakened(change)
    lax, strict = acme(name, path)["vectors"], acme(name, path, strict=True)["vectors"]
    assert (lax.status, strict.status) == ("passed", "failed")
    assert gap in strict.detail and strict.detail == "\n".join(lax.gaps)


def gaps_of(name, reference, acme, path, example=None):
    recording = record(name, example or MODELS[name][1], reference, oracle="Acme", scalings=[])
    del recording.samples[1:]
    write_vectors(path, recording)
    return "\n".join(acme(name, path)["vectors"].gaps)


def test_equal_sections_are_a_gap(acme, tmp_path):
    example = GRID_EXAMPLE | {"rope_parameters": {"mrope_section": [2, 3, 3]}}
    gaps = gaps_of("AcmeGrid", grid_reference, acme, tmp_path / "v.json", example)
    assert "two equal sections" in gaps and "mrope_section = [5, 2, 1]" in gaps


def test_one_square_image_leaves_gaps_in_an_axial_plugin(acme, tmp_path):
    def reference(config):
        inputs = [{"grid_thw": [[1, 3, 3]], "text_length": 2}]
        return replace(MODELS["acme.vision"][2](config), inputs=inputs)

    gaps = gaps_of("acme.vision", reference, acme, tmp_path / "v.json")
    for missing in ("a tall grid", "a wide grid", "several frames", "several items"):
        assert f"No call has {missing}" in gaps
    assert "text_length is always the same" in gaps


def test_a_spec_that_no_layer_uses_needs_a_sample(acme):
    def finish(config, layout):
        layout = TEXT.finish(config, layout)
        return replace(layout, specs={**layout.specs, "indexer": layout.specs["rope"]})

    gaps = acme("AcmeText", STORED / "vectors-3.json", replace(TEXT, finish=finish))["vectors"].gaps
    assert len(gaps) == 1 and "No sample holds the spec 'indexer'" in gaps[0]


def test_a_declared_gap_is_listed_and_no_other_is_excused(acme, weakened):
    declared = [{"architecture": "AcmeText", "what": "scaling", "why": "It has none."}]
    path = weakened(lambda sample: "scaled" not in sample["name"], unproven=declared)
    result = acme("AcmeText", path, strict=True)["vectors"]
    assert (result.status, result.unproven) == ("passed", ("AcmeText: scaling: It has none.",))
    path = weakened(only("example"), unproven=declared)
    assert acme("AcmeText", path, strict=True)["vectors"].status == "failed"


def test_names_that_share_hooks_share_samples(acme):
    registry.register(TEXT, "AcmeAlias")
    results = acme("AcmeAlias", STORED / "vectors-3.json", strict=True)
    assert {result.status for result in results.values()} == {"passed"}


@pytest.mark.parametrize(("strict", "outcome"), [(False, pytest.skip), (True, pytest.fail)])
def test_pytest_shows_the_gaps(strict, outcome, acme, weakened):
    test = conformance_tests("AcmeText", vectors=weakened(only("example")), strict=strict)
    (check,) = (each for each in test.pytestmark[0].args[1] if each.__name__ == "vectors")
    with pytest.raises(outcome.Exception, match="No sample has a scaling"):
        test(check)


def test_an_optional_input_that_every_call_gives_is_a_gap(acme):
    class Lenient(AxialPlugin):
        @hookimpl
        def axial_input_positions(self, inputs):
            given = {"grid_thw": inputs.grids(), "text_length": inputs.integer("text_length", 7)}
            return super().axial_input_positions(AxialInputs(given))

    (gap,) = acme("acme.vision", STORED / "vectors-3.json", Lenient())["vectors"].gaps
    assert "text_length is optional" in gap


def test_a_key_that_turns_an_axial_rotation_off_needs_a_sample(acme):
    class Switched(AxialPlugin):
        @hookimpl
        def rope_config(self, config):
            is_on = config.flag("rotates", default=True)
            return super().rope_config(config) if is_on else RopeLayout({"default": None})

    (gap,) = acme("acme.vision", STORED / "vectors-3.json", Switched())["vectors"].gaps
    assert "if rotates is ignored" in gap
