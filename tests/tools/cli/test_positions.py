import io
import json

import pytest
from support.axial_model import Generator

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


def test_a_flag_may_stand_before_the_inputs(cli, video_model):
    assert cli("positions", video_model, "--json", PROMPT).json["positions"] == POSITIONS


def test_a_case_does_not_pass_its_expected_results_as_inputs(cli, text_model):
    case = {"input_ids": [1, 2], "inputs": {"position_ids": [4, 5]}, "positions": [], "delta": 0}
    result = cli("positions", text_model, case, "--json")
    assert (result.json["positions"], result.err) == ([[4, 5]], "")


@pytest.fixture
def generator():
    ropecore.registry.register(Generator(), "Generator", "wrapper.vision")
    yield {"_class_name": "Generator", "layers": ["early", "late"], "window": 2}
    ropecore.registry.unregister("Generator", "wrapper.vision")


def test_grids_come_from_flags_or_from_a_file(cli, generator):
    flags = [
        "--grid",
        "2x3",
        "--grid",
        "2x1x1",
        "--text-length",
        "1",
        "--input",
        "fps=2",
        "--layer",
        "0",
        "--json",
    ]
    data = cli("positions", generator, *flags).json
    assert data["positions"][0] == [1, 0, 0, 0, 0, 0, 0, 0, 0.5]
    assert data["order"] == [0, 1, 2, 4, 5, 3, 6, 7, 8]
    assert [each["modality"] for each in data["segments"]] == ["text", "image", "video"]
    inputs = {"grid_thw": [[1, 2, 3], [2, 1, 1]], "text_length": 1, "fps": 9, "layer": "early"}
    assert cli("positions", generator, inputs, "--input", "fps=2", "--json").json == data


def test_a_part_of_a_model(cli, generator):
    flags = ["--part", "vision", "--grid", "1x2", "--text-length", 0, "--json"]
    assert cli("positions", {"model_type": "wrapper"}, *flags).json["positions"][2] == [0, 1]


def test_an_axial_model_is_shown_and_plotted(cli, generator, tmp_path):
    flags = [
        "--grid",
        "2x3",
        "--text-length",
        "0",
        "--layer",
        "late",
        "--tokens",
        "--plot",
        "grid.svg",
    ]
    rows = cli("positions", generator, *flags).rows
    assert {"windows 3", "query 0..1 2 0 0 0", "image 2..7 6 0 -1..0 0..2"} <= set(rows)
    assert {"token from segment axis 0 axis 1 axis 2", "4 5 image 0 0 0"} <= set(rows)
    assert "Generator: 8 tokens" in (tmp_path / "grid.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "as in --grid 1x4x6"),
        ("--grid 4", "must be TxHxW or HxW"),
        ("--grid 2x2 --input fps", "must be NAME=JSON"),
        ("--grid 2x2 --layer 0", "needs the input text_length"),
        ("--grid 2x2 --text-length 1", "place tokens differently"),
        ("--grid 2x2 --text-length 1 --layer 0 --input self=1", "no use for the input 'self'"),
        ("--grid 2x2 --input layer=0.5", "an index or a spec's name"),
        ("--grid 2x2 --sequence 0", "--sequence is for prompts"),
    ],
)
def test_bad_axial_inputs(cli, generator, flags, words):
    assert words in cli("positions", generator, *flags.split()).error


@pytest.mark.parametrize("flags", [[], [PROMPT, "--grid", "2x2"]])
def test_a_language_model_takes_a_prompt_and_no_grid(cli, video_model, flags):
    assert "--part vision" in cli("positions", video_model, *flags).error
