import io
import json

import pytest

import ropecore

IMAGE = 151655
PROMPT = {"input_ids": [7, *[IMAGE] * 6, 8], "image_grid_thw": [[1, 4, 6]]}
POSITIONS = [[0, 1, 1, 1, 1, 1, 1, 4], [0, 1, 1, 1, 2, 2, 2, 4], [0, 1, 2, 3, 1, 2, 3, 4]]


def test_json(cli, video_model):
    assert cli("positions", video_model, PROMPT, "--json").json == {
        "num_axes": 3,
        "next_position": 5,
        "delta": -3,
        "segments": [
            {"modality": "text", "start": 0, "stop": 1, "min": [0, 0, 0], "max": [0, 0, 0]},
            {"modality": "image", "start": 1, "stop": 7, "min": [1, 1, 1], "max": [1, 2, 3]},
            {"modality": "text", "start": 7, "stop": 8, "min": [4, 4, 4], "max": [4, 4, 4]},
        ],
        "input_ids": PROMPT["input_ids"],
        "positions": POSITIONS,
        "future": [[], [], []],
    }


def test_tables(cli, video_model):
    rows = cli("positions", video_model, PROMPT, "--tokens").rows
    assert {"delta -3", "image 1..6 6 1 1..2 1..3", f"5 {IMAGE} image 1 2 2"} <= set(rows)


@pytest.mark.parametrize(
    "inputs",
    [
        {"input_ids": PROMPT["input_ids"], "inputs": {"image_grid_thw": [[1, 4, 6]]}},
        PROMPT | {"pixel_values": [[0.5]], "self": 1},
        PROMPT | {"input_ids": [[0, *PROMPT["input_ids"]]], "attention_mask": [[0] + [1] * 8]},
        PROMPT | {"input_ids": [1] * 8, "mm_token_type_ids": [0, *[1] * 6, 0]},
    ],
    ids=["case", "other outputs", "padded", "typed"],
)
def test_forms_of_inputs(cli, video_model, inputs):
    assert cli("positions", video_model, inputs, "--json").json["positions"] == POSITIONS


def test_a_batch_needs_a_choice(cli, video_model):
    batch = PROMPT | {"input_ids": [[1] * 8, PROMPT["input_ids"]]}
    for choice in ([], ["--sequence", 2], ["--sequence=-1"]):
        assert "from 0 to 1" in cli("positions", video_model, batch, *choice).error
    chosen = cli("positions", video_model, batch, "--sequence", 1, "--json")
    assert chosen.json["positions"] == POSITIONS


def test_standard_input_and_a_text_model(cli, text_model, monkeypatch):
    raw = json.dumps({"input_ids": [4, 5, 6]}).encode("utf-16")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(raw)))
    assert cli("positions", text_model, "-", "--json").json["positions"] == [[0, 1, 2]]


def test_fractions_and_tokens_to_be_generated(cli):
    class Hooks:
        @ropecore.hookimpl
        def rope_config(self):
            spec = ropecore.RotarySpec(head_dim=4, inv_freq=[1, 1], axes=[0, 1])
            return ropecore.RopeLayout.uniform(spec)

        @ropecore.hookimpl
        def mrope_input_positions(self):
            return ropecore.Positions([[0, 0.25], [0, 1]], 9.5, [[2], [3]])

    ropecore.registry.register(Hooks(), "ahead")
    try:
        arguments = "positions", {"model_type": "ahead"}, {"input_ids": [1, 2]}
        data, rows = cli(*arguments, "--json").json, cli(*arguments).rows
    finally:
        ropecore.registry.unregister("ahead")
    assert (data["future"], data["delta"]) == ([[2], [3]], 6.5)
    assert {"placed ahead 1 token to be generated", "text 0..1 2 0..0.25 0..1"} <= set(rows)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ("absent.json", "absent.json: cannot be read"),
        ({"inputids": [1]}, "has no input_ids. Is it misspelled as 'inputids'?"),
        ({"input_ids": []}, "has no tokens"),
        ({"input_ids": 5}, "use [T] or [B, T]"),
        ({"input_ids": ["a"]}, "must hold numbers"),
        (PROMPT | {"input_ids": [IMAGE] * 5}, "needs 6 placeholder tokens"),
        (PROMPT | {"input_ids": [1]}, "image 0 has no tokens"),
    ],
)
def test_bad_inputs(cli, video_model, inputs, words):
    assert words in cli("positions", video_model, inputs).error


@pytest.mark.parametrize("raw", [b"[1, 2]", b"PK\3\4\0\0\x80", b""])
def test_a_file_of_another_kind_is_told_the_form(cli, text_model, tmp_path, raw):
    (tmp_path / "inputs").write_bytes(raw)
    error = cli("positions", text_model, "inputs").error
    assert '{"input_ids": [1, 2, 3]}' in error and "config.json" not in error
