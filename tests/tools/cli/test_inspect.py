import json
import shlex

import pytest

from ropecore import RopeLayout, RotarySpec

LINEAR = '{"rope_type": "linear", "factor": 4}'


def test_json_holds_the_scaled_spec(cli, text_model):
    data = cli("inspect", text_model, "--rope-scaling", LINEAR, "--json").json
    spec = data.pop("specs")["default"]
    assert data == {
        "plugin": "ropecore-qwen2",
        "supports_mrope": False,
        "num_axes": 1,
        "context_length": 4096,
        "layers": ["default"] * 3,
        "attention": [{"layers": [0, 1, 2], "softmax_scale": 8**-0.5}],
        "findings": [],
    }
    assert spec["inv_freq"] == pytest.approx([1 / 4, 1 / 40, 1 / 400, 1 / 4000], rel=1e-14)
    assert (spec["head_dim"], spec["pairing"], spec["scaling"]["factor"]) == (8, "half", 4)


def test_json_is_the_same_for_every_spelling(cli):
    sizes = {"hidden_size": 128, "num_attention_heads": 1}
    new = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    spellings = [
        {"model_type": "qwen2_vl", "text_config": sizes | {"rope_parameters": new}},
        {"model_type": "qwen2_vl_text", "rope_scaling": {"factor": "4", "type": "yarn"}, **sizes},
        {
            "architectures": ["Qwen2VLForConditionalGeneration"],
            "_name_or_path": "/somewhere",
            "head_dim": 128.0,
            "num_hidden_layers": 80,
            "rope_theta": 1000000,
            "rope_scaling": {"type": "yarn", "factor": 4, "unknown_key": 1},
        },
    ]
    results = [cli("inspect", config, "--json") for config in spellings]
    results.append(
        cli(
            "inspect", sizes, "--json", "--architecture=qwen2_vl", "--rope-scaling", json.dumps(new)
        )
    )
    assert len({result.out.partition('"findings"')[0] for result in results}) == 1
    assert results[0].json["context_length"] == 131072
    assert "unknown_key" in results[2].out


def test_defaults_are_shown_and_are_in_the_json_on_request(cli, text_model):
    del text_model["num_hidden_layers"]
    assert cli("inspect", text_model).rows[-2:] == ["from family defaults", "num_hidden_layers 32"]
    assert cli("inspect", text_model, "--json", "--provenance").json["provenance"] == {
        "architecture": "Qwen2ForCausalLM",
        "defaults": {"num_hidden_layers": 32},
    }


def test_each_spec_is_listed_with_its_layers(cli, serve):
    specs = {
        "indexer": RotarySpec(head_dim=8, inv_freq=[1], offset=6),
        "full": RotarySpec(
            head_dim=6, inv_freq=[-1, 0.5, 0], axes=[0, 1, 0], second_axes=[1, 1, 0]
        ),
        "local": RotarySpec(head_dim=2, inv_freq=[1]),
    }
    config = serve(lambda _: RopeLayout(specs, ["local", "local", None, "full", "local"]))
    rows = cli("inspect", config).rows
    assert [row for row in rows if row.startswith(("spec", "layers", "without"))] == [
        *("layers 5", "without rotary 2"),
        *("spec local", "layers 0-1, 4"),
        *("spec full", "layers 3"),
        *("spec indexer", "layers none: reached by name"),
    ]
    assert "rotary_dim 2 (channels 6-7, 1 pair)" in rows
    assert "axis 1 first channel: 1 pair (1); second channel: 2 pairs (0-1)" in rows
    assert (
        "wavelengths 6.283 to 12.57 positions; pairs 2 do not turn; pairs 0 turn backwards" in rows
    )


def test_a_model_without_any_rotary(cli, serve):
    config = serve(lambda _: RopeLayout({"none": None}))
    assert "without rotary all" in cli("inspect", config).rows
    assert cli("inspect", config, "--json").json["specs"] == {}


def test_length_dependent_scaling_is_shown_until_it_is_fixed(cli, text_model):
    block = {"type": "longrope", "short_factor": [1] * 4, "long_factor": [2] * 4}
    config = text_model | {"rope_scaling": block}
    later = "above 1024 tokens wavelengths 12.57 to 1.257e+04 positions, scale 1"
    assert later in cli("inspect", config).rows
    fixed = cli("inspect", config, "--fixed-length", 1025).rows
    assert later not in fixed and "wavelengths 12.57 to 1.257e+04 positions" in fixed


def test_pairs(cli, text_model):
    rows = cli("inspect", text_model, "--rope-scaling", LINEAR, "--pairs").rows
    assert "1 0 0.025 251.3274 4" in rows


def test_it_imports_nothing_slow(process, video_model, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(video_model))
    child = process("inspect", tmp_path, flags=["-X", "importtime"], text=True)
    out, err = child.communicate()
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in err.splitlines()}
    assert "M-RoPE, 3 axes" in out and "pluggy" in imported
    assert not imported & {"torch", "matplotlib", "transformers", "huggingface_hub"}


def test_a_familys_name_shows_its_defaults_and_asks_no_hub(cli, monkeypatch, tmp_path, text_model):
    monkeypatch.setattr("ropecore.config.hub.Repo.fetch", lambda *_: pytest.fail("It asked."))
    for name in ("qwen2_vl", "Qwen2VLForConditionalGeneration"):
        result = cli("inspect", name)
        assert "mrope_section [16, 24, 24]" in result.rows and "findings" not in result.out
    assert "positions axial, 2 axes" in cli("inspect", "qwen2_vl.vision").rows
    assert "--part='vision'" in cli("inspect", "sam3").error
    (tmp_path / "qwen2_vl").write_text(json.dumps(text_model))
    assert "layers 3" in cli("inspect", "qwen2_vl").rows


def test_a_familys_name_hides_no_mistake_in_the_options(cli):
    scaling = '{"rope_type": "linear", "factor": 2, "factr": 3}'
    (finding,) = cli("inspect", "qwen2", "--json", "--rope-scaling", scaling).json["findings"]
    assert "factr" in finding["key"]


def test_a_family_with_too_few_defaults_asks_for_a_config(cli, serve):
    def needs_a_size(config):
        config.number("rope_theta", default=5.0)
        return config.integer("head_dim")

    error = cli("inspect", serve(needs_a_size)["model_type"]).error
    assert "head_dim is missing" in error and "defaults (rope_theta = 5.0) are not enough" in error


def test_a_mistyped_family_gets_near_names(cli, monkeypatch):
    monkeypatch.setattr("ropecore.config.hub.Repo.fetch", lambda *_: None)
    assert "Did you mean 'qwen2_vl'" in cli("inspect", "qwen2-vl").error


def test_the_step_before_attention_is_shown(cli):
    config = {"model_type": "qwen3_next", "num_hidden_layers": 4, "head_dim": 16}
    norm = {"norm": "rms", "weight_offset": 1, "eps": 1e-6, "q_weight": [16], "k_weight": [16]}
    assert cli("inspect", config, "--json").json["attention"] == [
        {"layers": [0, 1, 2], "softmax": False},
        {"layers": [3], "softmax_scale": 0.25, **norm},
    ]
    assert {"attention of layers 3", "weight_offset 1"} <= {*cli("inspect", config).rows}


def test_a_refused_key_is_a_finding_here_and_an_error_elsewhere(cli, text_model):
    odd, prompt = text_model | {"rope_thetaa": 5, "rope_kind": "x"}, {"input_ids": [1]}
    assert {"rope_thetaa", "rope_kind"} <= {
        f["key"] for f in cli("inspect", odd, "--json").json["findings"]
    }
    remedy = cli("positions", odd, prompt).error.rpartition(", pass ")[2].rstrip(".\n")
    assert cli("positions", odd, prompt, *shlex.split(remedy)).status == 0
