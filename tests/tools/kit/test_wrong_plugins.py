"""Deliberately wrong plugins, each caught by the check that is meant for it."""

import copy
import dataclasses
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import ropecore
from ropecore import (
    GridRule,
    PluginError,
    Positions,
    PromptError,
    RopeLayout,
    RotarySpec,
    hookimpl,
    registry,
)
from ropecore.plugin_system import resolver
from ropecore.testing import check_plugin, conformance_tests

VECTORS = Path(__file__).parents[2] / "stored" / "vectors-1.json"
NAME = "AcmeVL"


class Right:
    """The others each change one thing."""

    def spec(self, config):
        return ropecore.rotary_spec(config, axes=ropecore.chunked_axes)

    def place(self, prompt):
        rules = {"image": GridRule("image_grid_thw", 2)}
        return ropecore.grid_positions(prompt, prompt.media({"image": 9}), rules)

    @hookimpl
    def rope_config(self, config):
        return RopeLayout.uniform(self.spec(config))

    @hookimpl
    def mrope_input_positions(self, prompt):
        return self.place(prompt)


WRONG = {}


def caught_by(check, detail):
    def record(plugin):
        WRONG[plugin.__name__] = plugin, check, detail
        return plugin

    return record


def with_spec(name, change, check, detail):
    plugin = type(name, (Right,), {"spec": lambda self, config: change(Right.spec(self, config))})
    caught_by(check, detail)(plugin)


def with_positions(name, change, check, detail):
    def place(self, prompt):
        right = Right.place(self, prompt)
        return Positions(*change(right.ids.numpy(), right.next_position, prompt))

    caught_by(check, detail)(type(name, (Right,), {"place": place}))


CHANNEL = r"torch kernel: token \d, channel \d+ is -?\d\.\d+, but the vectors have -?\d\.\d+"
with_spec("WrongPairing", lambda s: s.replace(pairing="adjacent"), "rotations", CHANNEL)
with_spec("WrongAxes", lambda s: s.replace(axes=s.axes[::-1]), "rotations", CHANNEL)
with_spec("YarnScaleLost", lambda s: s.replace(scale=1), "rotations", "^yarn: ")
with_spec("WrongHead", lambda s: s.replace(head_dim=16), "rotations", "head_dim is 16.* have 8")
with_spec("WrongSoftmax", lambda s: s.replace(softmax_factor=2), "rotations", "softmax_factor")
with_spec("FourAxes", lambda s: s.replace(num_axes=4), "position_shapes", "axes is 4.* have 3")
with_positions(
    "SwappedHeightAndWidth",
    lambda ids, after, _: (ids[[0, 2, 1]], after),
    "positions",
    "case image: token 2, axis 1 is 2, but the vectors have 1",
)
with_positions("DeltaOffByOne", lambda ids, after, _: (ids, after + 1), "decoding", "1, but .* 0")
with_positions("TokenShort", lambda ids, after, _: (ids[:, 1:], after), "position_shapes", "shape")
with_positions(
    "RowsDependOnTheBatch",
    lambda ids, after, prompt: (ids + prompt.sequences - 1, after),
    "batches",
    "in row 0: token 0, axis 0 is .*, but alone it has 0",
)


@caught_by("scaling", "changes no spec")
class YarnIgnored(Right):
    def spec(self, config):
        right = super().spec(config)
        return right.replace(inv_freq=100.0 ** -(np.arange(4) / 4), scale=1)


@caught_by("deterministic", "second call: token 0, axis 0")
class KeepsItsCursor(Right):
    cursor = 0

    def place(self, prompt):
        right = super().place(prompt)
        start, self.cursor = self.cursor, self.cursor + right.next_position
        return Positions(right.ids + start, self.cursor)


@caught_by("deterministic", "on a second load, inv_freq")
class HalvesOnEachLoad(Right):
    factor = 2

    def spec(self, config):
        self.factor /= 2
        right = super().spec(config)
        return right.replace(inv_freq=np.array(right.inv_freq) * self.factor)


@caught_by("deterministic", "second call: token 0, axis 0 is 1, but the first call gave 0")
class SharesItsArrays(Right):
    def __init__(self):
        self.cache = {}

    def place(self, prompt):
        return self.cache.setdefault(prompt.token_ids.tobytes(), super().place(prompt))


@caught_by("inputs_unchanged", r"image_grid_thw was \[\[1, 4, 6\]\], and is now \[\[1, 2, 3\]\]")
class MergesTheGridInPlace(Right):
    def place(self, prompt):
        right, grids = super().place(prompt), prompt.option("image_grid_thw")
        if isinstance(grids, np.ndarray):
            grids[:, 1:] //= 2
        return right


@caught_by("round_trip", "keys reversed, pairing")
class DependsOnKeyOrder(Right):
    def spec(self, config):
        pairing = "half" if next(iter(config)) == "head_dim" else "adjacent"
        return super().spec(config).replace(pairing=pairing)


@caught_by("round_trip", "is a Custom")
class SubclassesTheSpec(Right):
    def spec(self, config):
        right = super().spec(config)
        fields = {field.name: getattr(right, field.name) for field in dataclasses.fields(right)}
        return type("Custom", (RotarySpec,), {})(**fields)


@caught_by("chunks", "in chunks of 1: token 1, axis 0 is 0, but the whole has 1")
class RestartsEachChunk(Right):
    def place(self, prompt):
        class Restarting(Positions):
            def slice(self, start, stop):
                return super().slice(0, stop - start)

        right = super().place(prompt)
        return Restarting(right.ids, right.next_position)


@caught_by("decoding", "a longer prefill has")
class ResumesFromTheLastToken(Right):
    """Right for text, and wrong after an image at the end, for which the vectors have no delta."""

    def place(self, prompt):
        right = super().place(prompt)
        return Positions(right.ids, right.ids[0, -1].item() + 1)


@caught_by("damaged_prompts", "cut off before the placeholder.*must raise PromptError")
class FallsBackToText(Right):
    def place(self, prompt):
        try:
            return super().place(prompt)
        except PromptError:
            return ropecore.PositionBuilder(prompt).build()


@caught_by("damaged_prompts", "PluginError.*IndexError")
class CrashesOnDamage(Right):
    def place(self, prompt):
        try:
            return super().place(prompt)
        except PromptError:
            raise IndexError("out of grids") from None


@pytest.fixture
def results():
    def run(plugin, vectors=VECTORS, **options):
        registry.register(plugin, NAME)
        return {r.check: r for r in check_plugin(NAME, vectors=vectors, **options)}

    yield run
    registry.unregister(NAME)


def test_the_right_plugin_passes_every_check(results):
    got = results(Right())
    assert len(got) == 14 and [r for r in got.values() if r.status != "passed"] == []


def test_format_1_leaves_gaps(results):
    result = results(Right(), strict=True)["vectors"]
    assert result.status == "failed" and "Record them again" in result.detail


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_plugin_is_caught(name, results):
    plugin, check, detail = WRONG[name]
    result = results(plugin())[check]
    assert result.status == "failed"
    assert re.search(detail, result.detail)


def test_a_hook_that_its_group_hides_is_caught(tmp_path, monkeypatch):
    (info := tmp_path / "hidden-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: hidden\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[ropecore.rope]\n{NAME} = hidden:plugin\n")
    module = type(json)("hidden")
    module.plugin = Right()
    monkeypatch.setitem(sys.modules, "hidden", module)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(resolver, "_scan", None)
    result = check_plugin("hidden", vectors=VECTORS)[0]
    assert (result.check, result.status) == ("capabilities", "failed")
    assert "Move it to ropecore.mrope" in result.detail


def test_a_plugin_with_no_vectors_does_not_pass(results):
    assert results(Right(), vectors=None)["vectors"].status == "failed"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(format=4), "format is 4.*Upgrade"),
        (lambda file: file["samples"][0].update(rotation=[]), "Did you mean 'rotations'"),
        (lambda file: file["samples"][0]["cases"][0]["input_ids"].pop(), "3 columns for 2 tokens"),
        (lambda file: file["samples"][0]["rotations"][0].pop("out"), r"rotations\[0\].out is"),
        (lambda file: [sample.pop("cases", 0) for sample in file["samples"]], "holds a prompt"),
        (lambda file: [sample.pop("rotations") for sample in file["samples"]], "holds a rotation"),
    ],
)
def test_faulty_vectors_fail(change, message, results, tmp_path):
    change(file := json.loads(VECTORS.read_text()))
    (path := tmp_path / "faulty.json").write_text(json.dumps(file))
    result = results(Right(), vectors=path)["vectors"]
    assert result.status == "failed" and re.search(message, result.detail)


def test_transformers_catches_vectors_recorded_from_the_plugin_itself(results, tmp_path):
    file = json.loads(VECTORS.read_text())
    for sample in file["samples"]:
        config = copy.deepcopy(sample["config"])
        config |= {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
        sample["config"] = config | {"model_type": "qwen2_vl", "image_token_id": 9}
    (path := tmp_path / "known.json").write_text(json.dumps(file))
    verdicts = {Right: "passed", WRONG["WrongPairing"][0]: "failed"}
    verdicts[WRONG["SwappedHeightAndWidth"][0]] = "failed"
    for plugin, status in verdicts.items():
        result = results(plugin(), vectors=path, transformers=True)["transformers"]
        assert result.status == status and ("transformers has" in result.detail or plugin is Right)
    assert results(Right(), transformers=True)["transformers"].status == "skipped"


def test_pytest_gets_one_test_for_each_check(results):
    names = list(results(WRONG["DeltaOffByOne"][0]()))
    test = conformance_tests(NAME, vectors=VECTORS)
    checks = dict(zip(names, test.pytestmark[0].args[1], strict=True))
    test(checks["positions"])
    with pytest.raises(pytest.fail.Exception, match="delta is 1"):
        test(checks["decoding"])


def test_an_unknown_target_is_an_error():
    with pytest.raises(PluginError, match="Did you mean 'ropecore-glm'"):
        check_plugin("ropecore-gml")
